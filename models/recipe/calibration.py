"""The constants that suit the shipped networks, where they differ from the first encoder's.

`python -m benchmarks.accuracy.travel` shows how far the thresholds lie from each language's best.
"""

from avq.model.calibration import FORMAT_1_CALIBRATION

ENCODER = FORMAT_1_CALIBRATION.changed(
    scoring={"left_out_cost": 0.35},
    thresholds={"usual": 0.768, "agreement_weight": 0.38, "length_weight": 0.07},
    penalties={"after_talk": 9.0, "before_talk": 5.0, "sure_word": 2.6, "clear": 0.6, "faint": 1.2},
    fitting={"typed_dip": 0.22},
    tuning={"gain": 0.06},
    adapting={"unlike": 65.0, "few_words": 4.0},
    spotting={"chance_score": 0.565, "slack": 0.08},
)
SECOND_LOOK = ENCODER.changed(
    thresholds={"usual": 0.714, "agreement_weight": 0.37, "length_weight": 0.06, "typed": 0.575},
    fitting={"recorded_dip": 0.21, "typed_dip": 0.14},
    sentences={"max_dip": 0.2, "typed_mean": 0.5, "recorded_mean": 0.37},
    spotting={"chance_score": 0.475, "slack": 0.1},
)
SECOND_LOOK_USE = {"share": 0.5, "hopeless": -6.0, "safe": 2.0, "context": 0.1}
