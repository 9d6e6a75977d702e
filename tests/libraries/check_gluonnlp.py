"""GluonNLP's models give MXNet's outputs and losses, and are the same after saving and loading."""

import gluonnlp as nlp
import mxnet as mx
import numpy as np
import pytest
from gluonnlp.model.transformer import get_transformer_encoder_decoder
from kit import IS_MXNET, assert_same, exported, make_up_weights, noise

VOCAB = nlp.Vocab(nlp.data.count_tokens(list("abcdefgh")))
WORDS = mx.nd.array(np.random.RandomState(0).randint(4, len(VOCAB), (3, 6)))
LENGTHS = mx.nd.array([6, 4, 5])
cross_entropy = mx.gluon.loss.SoftmaxCELoss()


def train(net, loss_of, optimizer="adam", rate=0.01):
    """The loss at each of ten steps."""
    params = [p for p in net.collect_params().values() if p.grad_req != "null"]
    trainer, losses = mx.gluon.Trainer(params, optimizer, {"learning_rate": rate}), []
    for _ in range(10):
        with mx.autograd.record():
            losses.append(loss_of().mean())
        losses[-1].backward()
        trainer.allreduce_grads()
        nlp.utils.clip_grad_global_norm(params, 1)
        trainer.update(1, ignore_stale_grad=True)
    assert losses[-1] < losses[0]
    return mx.nd.concat(*losses, dim=0)


def prepared(net, hybridize):
    make_up_weights(net)
    net.hybridize(hybridize)
    return net


def reloaded(net, blank):
    net.save_parameters("net.params")
    blank.load_parameters("net.params")
    return blank


def bert():
    sizes = {"num_layers": 2, "units": 16, "hidden_size": 32, "max_length": 8, "num_heads": 2}
    encoder = nlp.model.BERTEncoder(**sizes, dropout=0.0)
    return nlp.model.BERTModel(encoder, len(VOCAB), 2, units=16, embed_size=16)


def transformer():
    sizes = {"num_layers": 2, "units": 16, "hidden_size": 32, "num_heads": 2}
    parts = get_transformer_encoder_decoder(**sizes, dropout=0.0)
    options = {"embed_size": 16, "share_embed": True, "tie_weights": True, "prefix": "nmt_"}
    return nlp.model.translation.NMTModel(VOCAB, VOCAB, *parts, **options)


def language_model(kind=nlp.model.StandardRNN):
    return kind("lstm", len(VOCAB), 16, 16, 2, dropout=0, tie_weights=True)


both_ways = pytest.mark.parametrize("hybridize", [False, True], ids=["eager", "hybridized"])


@both_ways
def test_bert(hybridize, as_in_mxnet):
    net, masked = prepared(bert(), hybridize), mx.nd.array([[1, 2], [0, 3], [2, 4]])
    inputs = WORDS, WORDS > 7, LENGTHS, masked
    as_in_mxnet("outputs", net(*inputs))

    def loss():
        _, _, is_next, words = net(*inputs)
        return cross_entropy(is_next, LENGTHS > 4) + cross_entropy(words, masked + 4)

    as_in_mxnet("losses", train(net, loss, "bertadam", 0.001), 1e-3)
    assert_same(reloaded(net, bert())(*inputs), net(*inputs))
    if hybridize:
        assert_same(exported(net, 4)(*inputs), net(*inputs))


@both_ways
def test_transformer(hybridize, as_in_mxnet):
    net, masked_loss = prepared(transformer(), hybridize), nlp.loss.MaskedSoftmaxCELoss()
    inputs = WORDS, WORDS[:, :-1], LENGTHS, LENGTHS - 1
    as_in_mxnet("outputs", net(*inputs)[0])
    losses = train(net, lambda: masked_loss(net(*inputs)[0], WORDS[:, 1:], LENGTHS - 1))
    as_in_mxnet("losses", losses, 1e-3)
    assert_same(reloaded(net, transformer())(*inputs)[0], net(*inputs)[0])

    def step(words, states):
        scores, states, _ = net.decode_step(words, states)
        return scores.log_softmax(), states

    encoded, _ = net.encode(WORDS, valid_length=LENGTHS)
    states = net.decoder.init_state_from_encoder(encoded, LENGTHS)
    sampler = nlp.model.BeamSearchSampler(2, step, VOCAB["<eos>"], max_length=4)
    as_in_mxnet("translations", sampler(WORDS[:, 0], states), 1e-3)


@both_ways
def test_language_model(hybridize, as_in_mxnet):
    net, text = prepared(language_model(), hybridize), WORDS.T
    states = net.begin_state(batch_size=3, func=mx.nd.zeros)
    as_in_mxnet("outputs", net(text, states))
    losses = train(net, lambda: cross_entropy(net(text[:-1], states)[0], text[1:]))
    as_in_mxnet("losses", losses, 1e-3)
    assert_same(reloaded(net, language_model())(text, states), net(text, states))


@both_ways
def test_weight_dropout(hybridize):
    def build():
        rates = {"weight_drop": 0.5, "drop_h": 0, "drop_i": 0, "drop_e": 0, "dropout": 0}
        return nlp.model.AWDRNN("lstm", len(VOCAB), 16, 16, 2, tie_weights=True, **rates)

    net, text = prepared(build(), hybridize), WORDS.T
    states = net.begin_state(batch_size=3, func=mx.nd.zeros)
    train(net, lambda: cross_entropy(net(text[:-1], states)[0], text[1:]))
    assert_same(reloaded(net, build())(text, states), net(text, states))
    for param in net.collect_params(".*h2h_weight").values():
        assert 0.4 < (param.grad() == 0).mean().asscalar() < 0.6


class Step(mx.gluon.HybridBlock):
    def __init__(self):
        super().__init__()
        self.embed = mx.gluon.nn.Embedding(len(VOCAB), 8)
        self.cell = mx.gluon.rnn.GRUCell(8, input_size=8)
        self.scores = mx.gluon.nn.Dense(len(VOCAB), in_units=8)

    def hybrid_forward(self, F, words, states):
        output, states = self.cell(self.embed(words), states)
        return F.log_softmax(4 * self.scores(output)), states


def test_beam_search(as_in_mxnet):
    options = 3, prepared(Step(), False), VOCAB["<eos>"], nlp.model.BeamSearchScorer(), 5
    inputs = WORDS[:, 0], [noise(3, 8)]
    as_in_mxnet("beams", nlp.model.BeamSearchSampler(*options)(*inputs))
    sampler = nlp.model.HybridBeamSearchSampler(3, *options, vocab_size=len(VOCAB))
    beams = sampler(*inputs)
    as_in_mxnet("beams of the loop", beams)
    if not IS_MXNET:  # which cannot infer this graph's types
        sampler.hybridize()
        assert_same(sampler(*inputs), beams)


def test_a_sharded_loader():
    data = mx.gluon.data.SimpleDataset([[1], [2, 2], [3, 3, 3], [4]])
    options = {"batchify_fn": nlp.data.batchify.Pad(pad_val=0), "pin_memory": True}
    loader = nlp.data.ShardedDataLoader(
        data, batch_sampler=[[[0, 1], [2, 3]]], num_workers=1, **options
    )
    (shards,) = loader
    assert [x.asnumpy().tolist() for x in shards] == [[[1, 0], [2, 2]], [[3, 3, 3], [4, 0, 0]]]
