"""Work sorted by length and cut into batches by a token budget, surviving overflow and OOM."""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch

from setsc.errors import SetscError
from setsc.models import loading
from setsc.models.attention import allowed_kernels
from setsc.models.devices import is_out_of_memory
from setsc.models.overflow import InBfloat16

log = logging.getLogger(__name__)

Item = TypeVar("Item")
Result = TypeVar("Result")
Compute = Callable[[list[Item]], Iterable[np.ndarray]]
_ENOUGH_TO_JUDGE = 32


@dataclass
class Batcher:
    tokens: int
    dtype: str
    tried: int = 0  # items, in float16
    overflowed: int = 0

    def run(
        self, items: Sequence[Item], length: Callable[[Item], int], compute: Compute[Item]
    ) -> Iterator[tuple[list[Item], list[np.ndarray]]]:
        """Yield each batch with a finite array for each of its items.

        The longest go first, so a lack of memory shows at once. What is left after any batch is
        cut into the same batches again, so a resumed job repeats an unbroken one to the last bit.
        """
        queue = sorted(items, key=length, reverse=True)
        done = 0
        while done < len(queue):
            longest = length(queue[done])
            batch = queue[done : done + max(1, self.tokens // longest)]
            try:
                with torch.inference_mode(), allowed_kernels():
                    results = self._finite(batch, compute)
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                if loading.loaded.make_room_for_batch():
                    continue
                if len(batch) == 1:
                    raise SetscError(
                        f"Out of memory on a single prompt of {longest:,} tokens. Lower "
                        "--max-tokens, close other programs, or use --int8 or a smaller model."
                    ) from None
                self.tokens = len(batch) // 2 * longest
                log.warning("Out of memory: going on with batches of %d tokens.", self.tokens)
            else:
                done += len(batch)
                yield batch, results

    @property
    def _mostly_overflows(self) -> bool:
        return self.tried >= _ENOUGH_TO_JUDGE and 2 * self.overflowed > self.tried

    def _finite(self, batch: list[Item], compute: Compute[Item]) -> list[np.ndarray]:
        skipped = self._mostly_overflows
        results = [np.array(np.nan)] * len(batch) if skipped else list(compute(batch))
        failed = [index for index, result in enumerate(results) if not np.isfinite(result).all()]
        if self.dtype == "float16":
            if not skipped:
                self._count(len(batch), len(failed))
            with InBfloat16():
                again = compute([batch[index] for index in failed]) if failed else []
            for index, result in zip(failed, again, strict=True):
                results[index] = result
        if not all(np.isfinite(results[index]).all() for index in failed):
            raise SetscError(
                "The model gave a score that is not a finite number. Try --dtype float32; "
                "if that fails too, its weights are damaged and must be fetched again."
            )
        return results

    def _count(self, tried: int, overflowed: int) -> None:
        if overflowed and not self.overflowed:
            log.warning("float16 overflowed: the pairs it affects are scored again in bfloat16.")
        self.tried = self.tried + tried
        self.overflowed = self.overflowed + overflowed
        if self._mostly_overflows:
            log.warning(
                "Most pairs overflow float16, so the rest are cast to bfloat16 as they go. "
                "--dtype bfloat16 is faster for this model."
            )


def one_ahead(prepare: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Like map, but prepares the next result in a thread while the caller works on this one."""
    with ThreadPoolExecutor(max_workers=1) as pool:
        coming: deque[Future[Result]] = deque()
        for item in items:
            coming.append(pool.submit(prepare, item))
            if len(coming) > 1:
                yield coming.popleft().result()
        if coming:
            yield coming.popleft().result()
