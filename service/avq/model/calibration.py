"""The thresholds and constants that suit one encoder. A model carries its own.

A score is a mean cosine between frames. Log-odds are those of a word against "none of the words",
unless they are said to be of speech.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from avq.arrays import Seconds
from avq.errors import ModelError

MAX_VALUE = 1000.0


class Scoring(NamedTuple):
    """From a warping path to log-odds."""

    sharpness: float  # Log-odds for each unit of score.
    left_out_cost: float  # Of a frame of clear speech outside the path. A perfect match earns 1.
    clear_speech: float  # Log-odds of speech that breaths and echoes seldom reach.


class Fitting(NamedTuple):
    """How far the worst stretch of a command may fall short, in similarity."""

    sound: Seconds  # The length of that stretch.
    recorded_dip: float
    typed_dip: float
    short_dip: float  # A word of no length would be allowed this much more.
    left_out_dip: float  # That of clear speech outside the path.
    credit: float  # The share of the whole command's log-odds that a stretch may draw on.


class Endpointing(NamedTuple):
    """Where an utterance begins and ends."""

    speech: float  # Log-odds of speech. A little over even, so that an echo does not count.
    pause: Seconds
    margin: Seconds  # Of quiet kept on each side, for the weak edges of a word.
    min_speech: Seconds  # Anything shorter is a click.


class Penalties(NamedTuple):
    """Log-odds taken from a word for what surrounds it, and for how clear it is."""

    after_talk: float
    before_talk: float
    sure_word: float  # A word with lower log-odds waits to see whether talk follows it.
    talk: Seconds  # Of clear speech, to count fully as talk.
    talk_fade: Seconds  # A pause this long clears the penalty.
    near_miss: float  # Above this a failed command is not talk, so saying it again is no harder.
    # An utterance's clarity is its peak log-odds of speech. Noise, a poor line and a careless voice
    # lower it, and with it the score of every word, right or wrong.
    clear: float  # For each unit of clarity
    usual_clarity: float  # over this,
    max_clarity: float  # up to this.
    faint: float  # Barks and coughs resemble short words, so each unit under `sure_speech` costs.
    sure_speech: float
    near_voice: float  # Talk counts in full against a word that is up to so many decibels louder,
    far_voice: float  # and not at all against one that is this much louder.
    masked: float  # Such a word gains this instead, since the talk lowers its score.
    company: float  # And so much does a word gain in a run, where chance seldom matches every part.


class Spotting(NamedTuple):
    """Running speech offers a word many places to match by chance, and a short word most."""

    chance_score: float  # The best such score is about this,
    chance_rise: float  # plus this over the root of the template's seconds.
    slack: float  # Of score. Inside a sentence a word is said less carefully than in its takes.
    hold: Seconds  # How long a peak waits for a better one.
    floor: float  # Peaks with lower log-odds are not judged.
    overlap: Seconds  # That neighbouring words may share.


class Searching(NamedTuple):
    """One-pass DTW. Its scores are sums over frames, to which a perfect match adds 1."""

    hold: float  # The cost of staying on a template frame,
    skip: float  # of passing one over,
    word: float  # and of starting a word.
    beam: float
    # The start of a longer command is worth waiting for if it is no further behind than this,
    reach: float
    prefix_slack: float  # and its mean score is no further under its threshold than this.


class Sentences(NamedTuple):
    """Fluent speech scores far lower than lone words do, so it has thresholds of its own."""

    typed: float  # A frame of a typed word gains by matching better than this,
    recorded: float  # and one of a recorded word than this.
    pace: float  # A recorded template has a second form, this much as long.
    like_word: float  # Takes that score this against a pronunciation may be that English word,
    same_word: float  # and those that score this surely are.
    beam: float
    hopeless: float  # A path that gains less for each frame is not looked at again.
    lattice: float  # A path that is further behind is no alternative.
    sharpness: float  # Log-odds between two sentences, for each unit of their paths' scores.
    stretch: Seconds  # The worst stretch of this length
    max_dip: float  # may fall so far short of the sounds that fit it best,
    recorded_dip: float  # or in a recorded word this much further.
    typed_mean: float  # A typed sentence's mean similarity must pass this,
    typed_rise: float  # plus this over the root of its seconds: a short one is easier to match.
    recorded_mean: float
    recorded_rise: float


class Thresholds(NamedTuple):
    """The score at which a new template's confidence is one half."""

    usual: float  # For takes of the usual agreement,
    usual_agreement: float  # which is the mean cosine between two speakers' takes.
    agreement_weight: float
    lone_take_slack: float  # One take's quirks are not averaged out, so everything scores lower.
    length_weight: float  # For each factor of e by which a word outlasts half a second.
    shortness: float  # Over the root of its seconds: what a template adds beside the word's others.
    max_lowered: float  # For a word whose many takes show that it scores low.
    typed: float
    odd_distance: float  # A take this far from the others is probably another word.
    same_saying: float  # Two parts of one recording that score this against each other are takes.


class Tuning(NamedTuple):
    """DTW-LVQ."""

    gain: float
    margin: float  # Log-odds by which an example should win.
    softness: float  # In log-odds.
    hopeless: float  # An example with lower log-odds is mislabelled or cut short.


class Typing(NamedTuple):
    """The timing of typed words."""

    drawl: float  # A word said alone lasts as if it had this many more phonemes.
    hasty_pace: float  # A second template is this much as long,
    hasty_edge: float  # with this share left of the faint consonants at its edges.
    max_phoneme: Seconds


class Adapting(NamedTuple):
    """DCL on word templates. docs/adaptation.md explains each part."""

    fading: float  # The memory of a win rate, in contests.
    replayed: float  # How many remembered utterances may compete again with each new one.
    anchor: float  # The weight of the model's own template, in utterances.
    # A template that learns a voice also suits that voice's other words. So its threshold rises by
    # this share of the way to the speaker's usual score,
    rise: float
    min_rise: float  # and by at least this share of the way to a perfect one.
    conscience: float  # Log-odds in favour of a word that wins nothing.
    handicap: float  # Log-odds against the model's runners-up while few words are said.
    # The context of an utterance is the mean log-odds of those around it, each kept between these.
    worst_context: float
    best_context: float
    learning_weight: float  # Log-odds of being a word at all, for each unit of context
    learning_context: float  # above this.
    trust_weight: float  # The same two, in deciding whether an adapted template is used.
    trust_context: float
    likeness: float  # An utterance may fit the speaker's exemplar this much worse than is usual,
    unlike: float  # and loses these log-odds for each unit more.
    few_words: float  # Nothing learned is used until so many different words have been said.


class Calibration(NamedTuple):
    scoring: Scoring
    fitting: Fitting
    endpointing: Endpointing
    penalties: Penalties
    spotting: Spotting
    searching: Searching
    sentences: Sentences
    thresholds: Thresholds
    tuning: Tuning
    typing: Typing
    adapting: Adapting

    def to_json(self) -> dict[str, dict[str, float]]:
        return {name: part._asdict() for name, part in self._asdict().items()}

    @classmethod
    def from_json(cls, parts: Mapping[str, Any]) -> Self:
        kinds = cls.__annotations__.items()
        calibration = cls(
            *(kind(*(float(parts[name][f]) for f in kind._fields)) for name, kind in kinds)
        )
        calibration._check()
        return calibration

    def changed(self, **parts: Mapping[str, float]) -> Self:
        """Return a copy with some values replaced, as in `changed(scoring={"sharpness": 20})`."""
        new = {name: getattr(self, name)._replace(**values) for name, values in parts.items()}
        return self._replace(**new)

    def _check(self) -> None:
        divisors = (
            self.scoring.sharpness,
            self.scoring.clear_speech,
            self.penalties.talk_fade - self.endpointing.pause,
            self.penalties.far_voice - self.penalties.near_voice,
            self.endpointing.margin,
            self.searching.beam,
            self.sentences.beam,
            *self.tuning[:3],
            *self.typing,
            self.adapting.fading,
            self.adapting.anchor,
        )
        if not (
            all(abs(value) <= MAX_VALUE for part in self for value in part)
            and min(divisors) >= 1 / MAX_VALUE
            and self.endpointing.margin <= self.endpointing.pause
            and self.tuning.gain <= 1
        ):
            raise ModelError("its calibration holds a value that is out of range")


# Files of format 1 hold none, and were all made with these.
FORMAT_1_CALIBRATION = Calibration(
    Scoring(sharpness=30.0, left_out_cost=0.5, clear_speech=3.0),
    Fitting(
        sound=0.1, recorded_dip=0.24, typed_dip=0.28, short_dip=0.1, left_out_dip=0.16, credit=0.4,
    ),
    Endpointing(speech=0.5, pause=0.2, margin=0.1, min_speech=0.06),
    Penalties(
        after_talk=8.0, before_talk=3.0, sure_word=1.0, talk=0.24, talk_fade=1.0, near_miss=-2.0,
        clear=0.0, usual_clarity=7.4, max_clarity=9.5, faint=0.6, sure_speech=5.0, near_voice=2.0,
        far_voice=5.0, masked=1.5, company=2.0,
    ),
    Spotting(
        chance_score=0.583, chance_rise=0.9 * 0.02**0.5, slack=0.05, hold=0.12, floor=-4.0,
        overlap=0.04,
    ),
    Searching(hold=0.09, skip=0.03, word=0.4, beam=5.0, reach=1.5, prefix_slack=0.12),
    Sentences(
        typed=0.42, recorded=0.42, pace=0.55, like_word=0.58, same_word=0.85, beam=9.0,
        hopeless=0.0, lattice=2.0, sharpness=3.0, stretch=0.2, max_dip=0.28, recorded_dip=0.12,
        typed_mean=0.58, typed_rise=0.11, recorded_mean=0.48, recorded_rise=0.22,
    ),
    Thresholds(
        usual=0.762, usual_agreement=0.74, agreement_weight=0.27, lone_take_slack=0.03,
        length_weight=0.0, shortness=0.02**0.5, max_lowered=0.05, typed=0.65,
        odd_distance=0.85, same_saying=0.6,
    ),
    Tuning(gain=0.02, margin=2.0, softness=1.5, hopeless=-12.0),
    Typing(drawl=1.8, hasty_pace=0.7, hasty_edge=0.3, max_phoneme=0.4),
    Adapting(
        fading=0.5, replayed=96.0, anchor=1.5, rise=0.45, min_rise=0.05, conscience=2.5,
        handicap=8.0, worst_context=-3.0, best_context=1.0, learning_weight=2.2,
        learning_context=0.3, trust_weight=4.5, trust_context=-1.7, likeness=0.04, unlike=0.0,
        few_words=0.0,
    ),
)  # fmt: skip
