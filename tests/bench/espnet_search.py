"""ESPnet's side of joint_search.py, run in its own environment. It prints its tokens and its CPU seconds."""

import json
import pickle
import sys
from pathlib import Path
from types import SimpleNamespace

import torch
from espnet.nets.batch_beam_search import BatchBeamSearch
from espnet.nets.scorers.ctc import CTCPrefixScorer

import workload
from espnet_peer import conformer

# Each of our modules in a decoder layer, with ESPnet's. Ours hold several projections in one matrix.
LAYER_MODULES = {
    "self_attention.norm": ["norm1"],
    "self_attention.query_key_value": ["self_attn.linear_q", "self_attn.linear_k", "self_attn.linear_v"],
    "self_attention.output": ["self_attn.linear_out"],
    "cross_attention.norm": ["norm2"],
    "cross_attention.query": ["src_attn.linear_q"],
    "cross_attention.key_value": ["src_attn.linear_k", "src_attn.linear_v"],
    "cross_attention.output": ["src_attn.linear_out"],
    "feed_forward.norm": ["norm3"],
    "feed_forward.expand": ["feed_forward.w_1"],
    "feed_forward.contract": ["feed_forward.w_2"],
}


def load_our_decoder(decoder, weights, positions):
    modules = {"norm": ["after_norm"], "output": ["output_layer"]}
    for number, layer in enumerate(decoder.decoders):
        layer.feed_forward.activation = torch.nn.SiLU()
        for ours, theirs in LAYER_MODULES.items():
            modules[f"blocks.{number}.{ours}"] = [f"decoders.{number}.{name}" for name in theirs]
    state = {"embed.0.weight": weights["embedding.weight"] / decoder.embed[1].xscale}
    for ours, theirs in modules.items():
        for kind in ("weight", "bias"):
            parts = weights[f"{ours}.{kind}"].chunk(len(theirs))
            state |= {f"{name}.{kind}": part for name, part in zip(theirs, parts, strict=True)}
    decoder.load_state_dict(state)
    decoder.embed[1].pe = positions[None]


@torch.inference_mode()
def main():
    job = pickle.loads(Path(sys.argv[1]).read_bytes())
    ours, end, weight = SimpleNamespace(**job["model"]), job["boundary"], job["search"]["attention_weight"]
    assert (ours.heads, ours.subsampling) == (workload.HEADS, 4)
    tokens = len(job["decoder"]["output.bias"])
    model = conformer(ours.dim, ours.ffn_dim, ours.encoder_layers, ours.decoder_layers, ours.kernel_size, tokens).eval()
    load_our_decoder(model.decoder, job["decoder"], job["positions"])
    head = SimpleNamespace()
    beam_search = BatchBeamSearch(
        scorers={"decoder": model.decoder, "ctc": CTCPrefixScorer(head, end)},
        weights={"decoder": weight, "ctc": 1 - weight},
        beam_size=job["search"]["beam"],
        vocab_size=tokens,
        sos=end,
        eos=end,
        pre_beam_score_key="full",
    ).eval()

    def search(utterance):
        features, log_probs, memory = map(torch.from_numpy, utterance)
        model.ctc.log_softmax(model.encoder(features[None], torch.tensor([len(features)]))[0])  # only for its time
        head.log_softmax = lambda _: log_probs[None].clone()
        best = beam_search(memory + job["positions"][: len(memory)])[0]
        return [token for token in best.yseq.tolist() if token != end]

    print(json.dumps(workload.timed(search, job["utterances"])))


if __name__ == "__main__":
    main()
