"""Does removing the sentence that `explain` ranks first lower the score more than a random one?"""

import numpy as np

from benchmarks.common import parser, print_table, split
from setsc.runtime import Runtime
from setsc.settings import Settings
from setsc.workflows.explain import explain, spans_of

DOCUMENTS = 50
MAX_TOKENS = 96


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--models", nargs="+", default=["deberta"])
    options = arguments.parse_args()
    rows = []
    data = split(options.data_dir, "reuters", "test")
    usable = [
        row for row, text in enumerate(data.texts) if len(spans_of(text[:300], "sentence")) > 2
    ]
    data = data.take(usable[:DOCUMENTS])
    for model in options.models:
        with Runtime(Settings([model], prompt=["news"], max_tokens=MAX_TOKENS)) as runtime:
            random = np.random.default_rng(0)
            drops = []
            for text, gold in zip(data.texts, data.gold, strict=True):
                profile = runtime.start([data.labels[gold.argmax()]])
                parts = explain(runtime, profile, text, "sentence")[0].parts
                read = text[: max(part.end for part in parts)]
                hidden = parts[0], parts[random.integers(len(parts))]
                texts = [
                    read,
                    *((read[: p.start] + read[p.end :].lstrip(" ")).strip() for p in hidden),
                ]
                scores = runtime.predict(profile, texts).scores[:, 0]
                drops.append(scores[0] - scores[1:])
            first, other = np.transpose(drops)
            wins = f"{(first > other + 1e-3).sum()} / {(first < other - 1e-3).sum()}"
            rows.append([model, f"{first.mean():.2f}", f"{other.mean():.2f}", wins])
    print_table(["Model", "First-ranked", "Random", "Documents won / lost"], rows)


if __name__ == "__main__":
    main()
