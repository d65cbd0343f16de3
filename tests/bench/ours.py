"""Our side of the model benchmarks. Usage: ours.py train_step fp32|bf16, or ours.py int8_encoder FOLDER"""

import sys
from pathlib import Path

import torch

import workload
from conformer_asr.base.config import FbankConfig
from conformer_asr.base.train_config import TrainConfig
from conformer_asr.export.graphs import export_encoder
from conformer_asr.export.quantize import quantize
from conformer_asr.model.network import Network
from conformer_asr.runtime.bundle import encoder_inputs, onnx_encoder
from conformer_asr.train.batches import Batch, pad_targets
from conformer_asr.train.loss import JointLoss
from conformer_asr.train.ranks import Ranks
from conformer_asr.train.trainer import Trainer
from support import ROOT

CONFIG = TrainConfig.load(ROOT / "conf/train/medium.yaml")
CPU = torch.device("cpu")


def medium_network():
    model = CONFIG.model
    assert (model.dim, model.heads, model.ffn_dim) == (workload.DIM, workload.HEADS, workload.FFN_DIM)
    assert (model.encoder_layers, model.decoder_layers) == (workload.ENCODER_LAYERS, workload.DECODER_LAYERS)
    assert model.kernel_size == workload.KERNEL
    return Network(model, workload.BINS, workload.TOKENS)


def train_step(precision):
    config = CONFIG.model_copy(update={"precision": precision})
    trainer = Trainer(JointLoss(medium_network(), config.loss), config, FbankConfig(), Ranks(CPU))
    targets = pad_targets(workload.transcripts().tolist(), CPU)
    lengths = torch.full([workload.BATCH], workload.FRAMES)
    batch = Batch(torch.from_numpy(workload.features(workload.BATCH)), lengths, targets, targets)
    tokens = int((targets.lengths + 1).sum())
    workload.report_speed(lambda: trainer.step([batch], tokens, 1e-4), workload.BATCH * workload.SECONDS, repeats=5)


def int8_encoder(folder):
    network = medium_network().eval()
    network.fold_batch_norm()
    float_path, int8_path = Path(folder, "ours.onnx"), Path(folder, "ours.int8.onnx")
    export_encoder(network, float_path)
    quantize(float_path, int8_path, map(encoder_inputs, workload.features(2, seed=1)))
    encode, features = onnx_encoder(int8_path, threads=1), workload.features(1)[0]
    workload.report_speed(lambda: encode(features), workload.SECONDS, repeats=20)


if __name__ == "__main__":
    {"train_step": train_step, "int8_encoder": int8_encoder}[sys.argv[1]](sys.argv[2])
