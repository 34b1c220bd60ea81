"""Work sorted by length and cut into batches by a token budget, surviving overflow and OOM."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

from setsc.messages import SetscError, is_out_of_memory, log
from setsc.models import loading
from setsc.models.steps import allowed_kernels

# From the numbers of some items to columns of results. The first says whose each row is.
Compute = Callable[[np.ndarray], Sequence[np.ndarray | Tensor]]
_ENOUGH_TO_JUDGE = 32


class _Started:
    """A batch's results on their way to the host. Waiting for them waits for no later batch."""

    def __init__(self, size: int, columns: Sequence[np.ndarray | Tensor], is_retry: bool) -> None:
        self.size = size
        self.is_retry = is_retry
        gpu = next((c.device for c in columns if isinstance(c, Tensor) and c.is_cuda), None)
        self._columns = [
            column.to("cpu", non_blocking=bool(gpu)) if isinstance(column, Tensor) else column
            for column in columns
        ]
        self.arrival = torch.cuda.current_stream(gpu).record_event() if gpu else None

    def columns(self) -> list[np.ndarray]:
        if self.arrival:
            self.arrival.synchronize()
        return [np.asarray(column) for column in self._columns]


@dataclass
class Batcher:
    tokens: int
    dtype: str
    tried: int = 0  # items, in float16
    overflowed: int = 0

    def run(self, lengths: np.ndarray, compute: Compute) -> Iterator[list[np.ndarray]]:
        """Yield the columns of each batch, all finite. `lengths` has each item's tokens.

        The longest go first, so a lack of memory shows at once. What is left after any batch is
        cut into the same batches again, so a resumed job repeats an unbroken one.
        """
        return self._run(np.argsort(-lengths, kind="stable"), lengths, compute, is_retry=False)

    def _run(
        self, queue: np.ndarray, lengths: np.ndarray, compute: Compute, is_retry: bool
    ) -> Iterator[list[np.ndarray]]:
        for batch in self._one_ahead(queue, lengths, compute, is_retry):
            columns = batch.columns()
            failed = _not_finite(columns)
            if len(failed) and (batch.is_retry or self.dtype != "float16"):
                raise SetscError(
                    "The model gave a score that is not a finite number. Try --dtype float32; "
                    "if that fails too, its weights are damaged and must be fetched again."
                )
            if not batch.is_retry:
                self._count(batch.size, len(failed))
            if (sound := ~np.isin(columns[0], failed)).any():
                yield [column[sound] for column in columns]
            longest_first = failed[np.argsort(-lengths[failed], kind="stable")]
            yield from self._run(longest_first, lengths, compute, is_retry=True)

    def _one_ahead(
        self, queue: np.ndarray, lengths: np.ndarray, compute: Compute, is_retry: bool
    ) -> Iterator[_Started]:
        """A GPU is given its next batch before the caller gets this one, so it never waits."""
        under_way: list[_Started] = []
        while len(queue):
            started = self._start(queue, int(lengths[queue[0]]), compute, is_retry)
            queue = queue[started.size :]
            under_way.append(started)
            while len(under_way) > bool(started.arrival):
                yield under_way.pop(0)
        yield from under_way

    def _start(self, queue: np.ndarray, longest: int, compute: Compute, is_retry: bool) -> _Started:
        """As many of the queue's first items as there is memory for."""
        is_retry = is_retry or self._mostly_overflows
        while True:
            batch = queue[: max(1, self.tokens // longest)]
            try:
                with torch.inference_mode(), allowed_kernels():
                    with InBfloat16() if is_retry else nullcontext():
                        columns = compute(batch)
                    return _Started(len(batch), columns, is_retry)
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
            self._make_room(len(batch), longest)

    def _make_room(self, items: int, longest: int) -> None:
        if loading.loaded.make_room_for_batch():
            return
        if items == 1:
            raise SetscError(
                f"Out of memory on a single prompt of {longest:,} tokens. Lower "
                "--max-tokens, close other programs, or use --int8 or a smaller model."
            )
        self.tokens = items // 2 * longest
        log.warning(f"Out of memory: going on with batches of {self.tokens} tokens.")

    @property
    def _mostly_overflows(self) -> bool:
        return self.tried >= _ENOUGH_TO_JUDGE and 2 * self.overflowed > self.tried

    def _count(self, tried: int, overflowed: int) -> None:
        if self._mostly_overflows:  # This batch was under way before that was known.
            return
        if overflowed and not self.overflowed:
            log.warning("float16 overflowed: the pairs it affects are scored again in bfloat16.")
        self.tried += tried
        self.overflowed += overflowed
        if self._mostly_overflows:
            log.warning(
                "Most pairs overflow float16, so the rest are cast to bfloat16 as they go. "
                "--dtype bfloat16 is faster for this model."
            )


def _not_finite(columns: Sequence[np.ndarray]) -> np.ndarray:
    """The items that have such a result."""
    owners = columns[0]
    floats = (column for column in columns if column.dtype.kind == "f")
    finite = [np.isfinite(column).reshape(len(owners), -1).all(axis=1) for column in floats]
    return np.unique(owners[~np.all(finite, axis=0)])


class InBfloat16(TorchFunctionMode):
    """Casts each fp16 operand as it is used."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func is F.embedding:  # Cast the rows that are taken, not the table.
            return _widened(func(*args, **kwargs or {}))
        options = {key: _widened(value) for key, value in (kwargs or {}).items()}
        return func(*map(_widened, args), **options)


def _widened(value: Any) -> Any:
    if value is torch.float16:
        return torch.bfloat16
    is_half = isinstance(value, torch.Tensor) and value.dtype == torch.float16
    return value.to(torch.bfloat16) if is_half else value
