"""Text to tokens: BPE pieces for words, one token for each Chinese character and each tag."""

import io
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from itertools import chain
from pathlib import Path

import sentencepiece

from conformer_asr.base.errors import UserError
from conformer_asr.base.outputs import write_bytes, write_json
from conformer_asr.text.normalise import is_han, is_tag, split_units
from conformer_asr.text.vocabulary import SPECIAL_TOKENS, TOKENIZER_SETTINGS_FILE, UNKNOWN_ID, WORD_START, Vocabulary

BPE_FILE = "bpe.model"  # absent when the text is all Chinese
_CACHED_UNITS = 1 << 18


class Tokenizer:
    def __init__(self, folder: Path) -> None:
        self.vocabulary = Vocabulary.load(folder)
        self._ids = {token: index for index, token in enumerate(self.vocabulary.tokens) if token not in SPECIAL_TOKENS}
        bpe_path = folder / BPE_FILE
        self._bpe = (
            sentencepiece.SentencePieceProcessor(model_proto=bpe_path.read_bytes()) if bpe_path.exists() else None
        )
        self.encode_unit = lru_cache(_CACHED_UNITS)(self._encode_unit)

    def encode(self, text: str) -> list[int]:
        return [index for unit in split_units(text) for index in self.encode_unit(unit)]

    def _encode_unit(self, unit: str) -> list[int]:
        pieces = self._bpe.encode(unit, out_type=str) if self._bpe and _is_word(unit) else [unit]
        return [self._ids.get(piece, UNKNOWN_ID) for piece in pieces]


def count_units(transcripts: Iterable[str]) -> Counter[str]:
    return Counter(chain.from_iterable(map(split_units, transcripts)))


def train_tokenizer(transcripts: Iterable[str], nbpe: int, folder: Path) -> None:
    counts = count_units(transcripts)
    if not counts:
        raise UserError("The training transcripts are all empty, so there is nothing to build tokens from.")
    words = {unit: count for unit, count in sorted(counts.items()) if _is_word(unit)}
    whole_units = sorted(unit for unit in counts if unit not in words and unit not in SPECIAL_TOKENS)
    pieces = _train_bpe(words, nbpe, folder / BPE_FILE) if words else []
    vocabulary = Vocabulary([*SPECIAL_TOKENS, *pieces, *whole_units])
    vocabulary.save(folder)
    write_json(folder / TOKENIZER_SETTINGS_FILE, {"nbpe": nbpe})
    print(f"{len(vocabulary)} tokens: {len(pieces)} BPE pieces, {len(whole_units)} Chinese characters and tags")


def _is_word(unit: str) -> bool:
    return not is_han(unit) and not is_tag(unit)


def _train_bpe(word_counts: dict[str, int], nbpe: int, path: Path) -> list[str]:
    alphabet = {WORD_START, *"".join(word_counts)}
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=(f"{word}\t{count}" for word, count in word_counts.items()),
        input_format="tsv",
        model_writer=model,
        model_type="bpe",
        vocab_size=max(nbpe, len(alphabet)) + 1,  # sentencepiece counts its own <unk>
        hard_vocab_limit=False,
        character_coverage=1.0,
        normalization_rule_name="identity",
        split_by_unicode_script=False,
        bos_id=-1,
        eos_id=-1,
        num_threads=1,
        minloglevel=2,
    )
    write_bytes(path, model.getvalue())
    bpe = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    pieces = [bpe.id_to_piece(index) for index in range(len(bpe)) if not bpe.is_unknown(index)]
    if len(pieces) != nbpe:
        reason = "too small for the text's alphabet" if nbpe < len(pieces) else "more than the text can fill"
        print(f"--nbpe {nbpe} is {reason}; using {len(pieces)}")
    return pieces
