"""The constants that suit the shipped networks.

`python -m benchmarks.accuracy.travel` shows how far they lie from each language's best.
"""

from avq.model.calibration import FORMAT_1_CALIBRATION

ENCODER = FORMAT_1_CALIBRATION.changed(tuning={"gain": 0.06})
SECOND_LOOK = ENCODER
SECOND_LOOK_USE = {"share": 0.65, "hopeless": -6.0, "safe": 5.0, "context": 0.1}
