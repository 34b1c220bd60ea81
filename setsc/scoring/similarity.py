"""The embedding scorer's score: a cosine, put on the scale of log-odds."""

import numpy as np

# Texts with nothing in common. Their cosine is about 0.05 under MiniLM but 0.75 under e5, so it
# is measured for each model and taken as zero.
UNRELATED = (
    "The kettle needs descaling before the guests arrive.",
    "Our striker was offside in the second half.",
    "Granite forms when magma cools slowly underground.",
    "She tuned the violin and began the slow movement.",
    "tulips",
    "railway timetables",
    "long division",
    "medieval armour",
)
SLOPE = 10.0
OFFSET = -2.5


def similarity_scores(
    documents: np.ndarray, labels: np.ndarray, unrelated: np.ndarray
) -> np.ndarray:
    # In float64, so that the way documents are grouped cannot show in the rounded result.
    documents, labels, unrelated = (v.astype(np.float64) for v in (documents, labels, unrelated))
    sentences, phrases = np.split(unrelated, 2)
    floor = min(float((sentences @ phrases.T).mean()), 0.999)
    return (SLOPE * (documents @ labels.T - floor) / (1 - floor) + OFFSET).astype(np.float32)
