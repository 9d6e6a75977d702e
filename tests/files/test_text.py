"""Vocabularies, word vectors and corpora."""

import hashlib
import zipfile

import numpy as np
import pytest

import minimx as mx
from minimx.contrib import text

VECTORS = "3 2\ncafé 1 2\nb 3 4\n\n<unk> 5 6\n"


def test_tokens_are_numbered_by_frequency_and_then_in_order():
    counter = text.utils.count_tokens_from_str("c b A\nb c  d a <pad>", to_lower=True)
    vocab = text.vocab.Vocabulary(counter, most_freq_count=2, reserved_tokens=["<pad>"])
    assert vocab.idx_to_token == ["<unk>", "<pad>", "a", "b"]
    assert vocab.to_indices(["b", "d"]) == [3, 0] and vocab.to_tokens(np.int32(2)) == "a"
    with pytest.raises(ValueError, match="has the number -1"):
        vocab.to_tokens([-1])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_vectors_line_up_with_their_tokens(encoding, tmp_path):
    (tmp_path / "v").write_text(VECTORS, encoding, newline="\r\n")
    vectors = text.embedding.CustomEmbedding(tmp_path / "v", reserved_tokens=["<pad>"])
    found = vectors.get_vecs_by_tokens(["B", "café", "x", "<pad>"], lower_case_backup=True)
    assert found.asnumpy().tolist() == [[3, 4], [1, 2], [5, 6], [0, 0]]
    vocab = text.vocab.Vocabulary(unknown_token="?", reserved_tokens=["b"])
    joined = text.embedding.CompositeEmbedding(vocab, [vectors, vectors])
    joined.update_token_vectors("b", mx.nd.arange(4))
    assert joined.idx_to_vec.asnumpy().tolist() == [[5, 6, 5, 6], [0, 1, 2, 3]]


@pytest.mark.parametrize("line", ["c", "c 1", "c 1 2 3", "c 1 x", "c 1 1e60"])
def test_a_bad_line_is_named(line, tmp_path):
    (tmp_path / "v").write_text(f"a 1 2\n{line}\n")
    with pytest.raises(mx.MXNetError, match="line 2"):
        text.embedding.CustomEmbedding(tmp_path / "v")


def test_pretrained_vectors_come_out_of_the_archive_that_is_there(tmp_path, monkeypatch):
    (tmp_path / "glove").mkdir()
    with zipfile.ZipFile(archive := tmp_path / "glove/glove.6B.zip", "w") as zipped:
        zipped.writestr("../glove.6B.50d.txt", VECTORS)
    glove = text.embedding.GloVe
    for table, name, content in (
        (glove.pretrained_archive_name_sha1, "glove.6B.zip", archive.read_bytes()),
        (glove.pretrained_file_name_sha1, "glove.6B.50d.txt", VECTORS.encode()),
    ):
        monkeypatch.setitem(table, name, hashlib.sha1(content).hexdigest())
    monkeypatch.setattr("minimx.files.downloads._fetch", lambda *_: pytest.fail("it downloads"))
    options = {"pretrained_file_name": "glove.6B.50d.txt", "embedding_root": tmp_path}
    assert text.embedding.create("glove", **options).idx_to_token == ["<unk>", "café", "b"]
    assert [path.name for path in tmp_path.iterdir()] == ["glove"]


def test_a_corpus_is_cut_into_words_and_their_successors(tmp_path):
    (tmp_path / "wiki.valid.tokens").write_bytes(b" a b \r\n\r\n b c d\r\n")
    corpus = mx.gluon.contrib.data.text.WikiText2(tmp_path, "validation", seq_len=3)
    words = [corpus.vocabulary.to_tokens(part.asnumpy().tolist()) for part in corpus[1]]
    assert len(corpus) == 2 and words == [["b", "c", "d"], ["c", "d", "<eos>"]]
