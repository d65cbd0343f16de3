"""The learning rate, by the share of the run that is done. So any amount of data gets its warm-up and its decay."""

import math

from conformer_asr.base.train_config import OptimizerConfig


def learning_rate_at(share: float, config: OptimizerConfig) -> float:
    rising = share / config.warmup_fraction if config.warmup_fraction else 1
    if config.schedule == "linear":
        falling = (1 - share) / config.decay_fraction if config.decay_fraction else 1
    elif rising < 1:
        falling = 1
    elif config.schedule == "noam":
        falling = rising**-0.5
    elif share < 1:
        cycles_done = config.cycles * (share - config.warmup_fraction) / (1 - config.warmup_fraction)
        falling = (1 + math.cos(math.pi * (cycles_done % 1))) / 2
    else:
        falling = 0
    return config.learning_rate * min(1, rising, falling)
