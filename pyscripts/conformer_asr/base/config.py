"""The settings of features, decoding and export. The YAML files in conf/ explain them."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from conformer_asr.base.errors import UserError
from conformer_asr.base.settings import Fraction, Settings

MIN_LM_ORDER, MAX_LM_ORDER = 2, 6  # what kenlm can load
MIN_FEATURE_DIM = 7  # what the front end can halve twice

LmOrder = Annotated[int, Field(ge=MIN_LM_ORDER, le=MAX_LM_ORDER)]


class FbankConfig(Settings):
    added_keys = ("type", "low_freq", "high_freq", "num_ceps", "use_energy", "deltas", "compress")

    type: Literal["fbank", "mfcc", "imported"] = "fbank"  # imported: num_bins values a frame, of unknown making
    sample_rate: int = Field(default=16000, ge=8000, le=48000)
    num_bins: int = Field(default=80, ge=MIN_FEATURE_DIM)
    frame_length_ms: int = Field(default=25, ge=10, le=100)
    frame_shift_ms: int = Field(default=10, ge=1, le=100)
    low_freq: NonNegativeFloat = 20
    high_freq: float = 0
    num_ceps: int = Field(default=13, ge=MIN_FEATURE_DIM)
    use_energy: bool = True
    deltas: int = Field(default=0, ge=0, le=2)
    compress: bool = False

    @model_validator(mode="after")
    def _check_ranges(self) -> Self:
        if not self.low_freq < self.highest_hertz <= self.sample_rate / 2:
            raise ValueError("low_freq and high_freq must rise, and lie within half the sample rate")
        if self.type == "mfcc" and self.num_ceps > self.num_bins:
            raise ValueError("num_ceps cannot exceed num_bins")
        return self

    @property
    def highest_hertz(self) -> float:
        """As in Kaldi, a high_freq of 0 or less counts down from the Nyquist frequency."""
        return self.high_freq if self.high_freq > 0 else self.sample_rate / 2 + self.high_freq

    @property
    def static_dim(self) -> int:
        return self.num_ceps if self.type == "mfcc" else self.num_bins

    @property
    def dim(self) -> int:
        return self.static_dim * (1 + self.deltas)

    @property
    def is_spectrum(self) -> bool:
        """Whether the values of a frame are log energies, in order of frequency."""
        return self.type == "fbank" and not self.deltas

    @property
    def frames_per_second(self) -> float:
        return 1000 / self.frame_shift_ms


class SearchConfig(Settings):
    """One setting of the search. Stage 5 chooses the weights."""

    added_keys = ("method", "neural_lm_weight", "hotword_weight")

    method: Literal["greedy", "ctc", "attention", "joint"] = "ctc"  # ctc with an attention_weight rescores its n-best
    beam: PositiveInt = 10
    lm_weight: NonNegativeFloat = 0.0
    length_bonus: float = 0.0
    attention_weight: Fraction = 0.0
    neural_lm_weight: NonNegativeFloat = 0.0
    hotword_weight: NonNegativeFloat = 0.0

    @property
    def decoder_leads(self) -> bool:
        """Whether the search goes a token at a time, and not a frame at a time."""
        return self.method in ("attention", "joint")

    def describe(self) -> str:
        if self.method == "greedy":
            return "CTC greedy"
        parts = [f"{'CTC' if self.method == 'ctc' else self.method} beam {self.beam}"]
        parts.append(f"LM {self.lm_weight:g}" if self.lm_weight else "no LM")
        parts.append(f"bonus {self.length_bonus:g}")
        if self.hotword_weight:
            parts.append(f"hotwords {self.hotword_weight:g}")
        if self.method == "ctc":
            parts.append(f"attention rescoring {self.attention_weight:g}" if self.attention_weight else "no rescoring")
        if self.method == "joint":
            parts.append(f"attention {self.attention_weight:g}")
        if self.neural_lm_weight:
            parts.append(f"neural LM {self.neural_lm_weight:g}")
        return ", ".join(parts)


class DecodeConfig(Settings):
    """The candidates that stage 5 tries on dev."""

    added_keys = ("method", "joint_length_bonuses", "neural_lm_weights", "hotword_weight")

    method: Literal["auto", "greedy", "ctc", "rescoring", "attention", "joint"] = "auto"
    beam: PositiveInt = 10
    lm_weights: list[NonNegativeFloat] = Field(default=[0, 0.2, 0.4, 0.6, 0.8, 1.0], min_length=1)
    length_bonuses: list[float] = Field(default=[0, 1, 2, 3, 4], min_length=1)
    attention_weights: list[Fraction] = Field(default=[0, 0.15, 0.3, 0.5], min_length=1)
    joint_length_bonuses: list[float] = Field(default=[0, 2], min_length=1)
    neural_lm_weights: list[NonNegativeFloat] = Field(default=[0, 0.1, 0.2, 0.4], min_length=1)
    hotword_weight: PositiveFloat = 0.75
    max_utterances: PositiveInt = 500

    def with_options(self, method: str, lm_weights: str) -> Self:
        """--method and --lm-weights replace the file's, unless they are empty."""
        config = self.parse(self.as_dict() | {"method": method}, "--method") if method else self
        if not lm_weights:
            return config
        if config.method == "greedy":
            raise UserError("Greedy search uses no LM. Choose another --method, or pass --lm-weights none.")
        return self.parse(config.as_dict() | {"lm_weights": lm_weights.replace(",", " ").split()}, "--lm-weights")


class RknnConfig(Settings):
    precision: Literal["int8", "fp16"] = "int8"
    window_seconds: float = Field(default=8, ge=2, le=60)


class ExportConfig(Settings):
    calibration_utterances: PositiveInt = 64
    rknn: RknnConfig = Field(default_factory=lambda: RknnConfig())
