"""The settings of the network and its loss. docs/model.md explains them."""

from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from conformer_asr.base.settings import Fraction, ProperFraction, Settings


class ModelConfig(Settings):
    added_keys = (
        "positions",
        "subsampling",
        "frontend",
        "attention",
        "convolution",
        "convolution_norm",
        "feed_forward",
        "ctc_head",
    )

    dim: PositiveInt = 144
    heads: PositiveInt = 4
    ffn_dim: PositiveInt = 576
    encoder_layers: PositiveInt = 6
    decoder_layers: NonNegativeInt = 2
    kernel_size: PositiveInt = 15
    attention_decay: NonNegativeFloat = 0.0
    frontend_channels: PositiveInt = 32
    dropout: ProperFraction = 0.1
    positions: Literal["rope", "transformer_xl"] = "rope"
    subsampling: Literal[2, 4, 8] = 4
    frontend: Literal["plain", "separable"] = "plain"
    attention: bool = True
    convolution: bool = True
    convolution_norm: Literal["batch", "layer"] = "batch"
    feed_forward: Literal["plain", "gated"] = "plain"
    ctc_head: bool = True

    @model_validator(mode="after")
    def _check_shapes(self) -> Self:
        if self.dim % (2 * self.heads):
            raise ValueError("dim must be a multiple of twice the number of heads")
        if self.kernel_size % 2 == 0:
            raise ValueError("kernel_size must be odd")
        if not (self.attention or self.convolution):
            raise ValueError("attention and convolution cannot both be false, as no frame would see another")
        if not (self.ctc_head or self.decoder_layers):
            raise ValueError("with ctc_head false, decoder_layers must be at least 1")
        return self


class LossConfig(Settings):
    ctc_weight: Fraction = 0.7
    label_smoothing: ProperFraction = 0.1
    intermediate_weight: ProperFraction = 0.3
    pinyin_weight: ProperFraction = 0.5


class NetworkConfig(Settings):
    """A model and its loss, made to agree: a head exists exactly if the loss trains it."""

    model: ModelConfig = Field(default_factory=lambda: ModelConfig())
    loss: LossConfig = Field(default_factory=lambda: LossConfig())

    @model_validator(mode="after")
    def _match_heads_and_loss(self) -> Self:
        model, loss = self.model, self.loss
        for kept, key, needed in (
            (model.decoder_layers, "decoder_layers 0", 1.0),
            (model.ctc_head, "ctc_head false", 0.0),
        ):
            if not kept and loss.ctc_weight != needed:
                if "ctc_weight" in loss.model_fields_set:
                    raise ValueError(f"model.{key} needs loss.ctc_weight {needed:g}. Set that, or leave it out")
                loss = loss.model_copy(update={"ctc_weight": needed})
        if loss.ctc_weight == 1:
            model = model.model_copy(update={"decoder_layers": 0})
        elif loss.ctc_weight == 0:
            model = model.model_copy(update={"ctc_head": False})
            loss = loss.model_copy(update={"intermediate_weight": 0.0, "pinyin_weight": 0.0})
        self.__dict__.update(model=model, loss=loss)  # the settings are frozen from here on
        return self
