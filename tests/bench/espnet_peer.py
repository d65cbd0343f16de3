"""ESPnet's side of the model benchmarks, run in its own environment with the arguments of ours.py."""

import sys
from pathlib import Path

import onnxruntime
import torch
from espnet2.asr.ctc import CTC
from espnet2.asr.decoder.transformer_decoder import TransformerDecoder
from espnet2.asr.encoder.conformer_encoder import ConformerEncoder
from espnet2.asr.espnet_model import ESPnetASRModel
from onnxruntime.quantization import QuantType, quantize_dynamic

import workload


def conformer(
    dim=workload.DIM,
    ffn_dim=workload.FFN_DIM,
    layers=workload.ENCODER_LAYERS,
    decoder_layers=workload.DECODER_LAYERS,
    kernel=workload.KERNEL,
    tokens=workload.TOKENS,
    ctc_weight=0.3,
    specaug=None,
):
    sizes = {"attention_heads": workload.HEADS, "linear_units": ffn_dim, "use_flash_attn": False}
    encoder = ConformerEncoder(
        workload.BINS,
        dim,
        num_blocks=layers,
        cnn_module_kernel=kernel,
        macaron_style=True,
        rel_pos_type="latest",
        **sizes,
    )
    return ESPnetASRModel(
        tokens,
        ["<blank>", *map(str, range(tokens - 2)), "<sos/eos>"],
        **dict.fromkeys(["frontend", "normalize", "preencoder", "postencoder", "joint_network"]),
        encoder=encoder,
        decoder=TransformerDecoder(tokens, dim, num_blocks=decoder_layers, **sizes),
        ctc=CTC(tokens, dim),
        ctc_weight=ctc_weight,
        specaug=specaug,
        lsm_weight=0.1,
        report_cer=False,
        report_wer=False,
    )


def train_step(precision):
    model = conformer()
    optimizer = torch.optim.Adam(model.parameters(), 1e-4, fused=True)
    batch = (
        torch.from_numpy(workload.features(workload.BATCH)),
        torch.full([workload.BATCH], workload.FRAMES),
        torch.from_numpy(workload.transcripts()),
        torch.full([workload.BATCH], workload.TOKENS_PER_UTTERANCE),
    )

    def step():
        with torch.autocast("cpu", torch.bfloat16, enabled=precision == "bf16"):
            loss = model(*batch)[0]
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 5, foreach=True)
        optimizer.step()
        optimizer.zero_grad()

    workload.report_speed(step, workload.BATCH * workload.SECONDS, repeats=5)


class EncoderAndHead(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.encoder, self.head = model.encoder, model.ctc.ctc_lo

    def forward(self, features):
        return self.head(self.encoder(features, torch.tensor([workload.FRAMES]))[0])


def int8_encoder(folder):
    features = workload.features(1)
    float_path, int8_path = str(Path(folder, "espnet.onnx")), str(Path(folder, "espnet.int8.onnx"))
    graph = EncoderAndHead(conformer()).eval()
    torch.onnx.export(graph, (torch.from_numpy(features),), float_path, input_names=["features"], dynamo=False)
    # Its convolutions stay in float, where they run faster.
    quantize_dynamic(float_path, int8_path, op_types_to_quantize=["MatMul"], weight_type=QuantType.QInt8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(int8_path, options, providers=["CPUExecutionProvider"])
    workload.report_speed(lambda: session.run(None, {"features": features}), workload.SECONDS, repeats=20)


if __name__ == "__main__":
    {"train_step": train_step, "int8_encoder": int8_encoder}[sys.argv[1]](sys.argv[2])
