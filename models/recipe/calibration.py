"""The constants that suit the shipped networks, where they differ from the first encoder's.

`python -m benchmarks.accuracy.travel` shows how far the thresholds lie from each language's best.
"""

from avq.model.calibration import FORMAT_1_CALIBRATION

ENCODER = FORMAT_1_CALIBRATION.changed(
    thresholds={"usual": 0.768, "agreement_weight": 0.38, "length_weight": 0.07},
    tuning={"gain": 0.06},
)
SECOND_LOOK = ENCODER.changed(
    thresholds={"usual": 0.685, "agreement_weight": 0.36, "length_weight": 0.07, "typed": 0.58},
    spotting={"chance_score": 0.5},
)
SECOND_LOOK_USE = {"share": 0.7, "hopeless": -6.0, "safe": 5.0, "context": 0.1}
