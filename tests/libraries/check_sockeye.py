"""Sockeye 2 learns to spell out digits, through its own commands."""

import random
from pathlib import Path

from kit import python

WORDS = ["zero", "one", "two", "three", "four", "five"]
TRAINING = """
    --source train.digits --target train.words --output model --use-cpu
    --validation-source dev.digits --validation-target dev.words
    --num-layers 1 --num-embed 32 --transformer-model-size 32 --transformer-attention-heads 2
    --transformer-feed-forward-num-hidden 32 --max-seq-len 7 --batch-type sentence --batch-size 32
    --initial-learning-rate 0.005 --checkpoint-interval 200 --decode-and-evaluate 4
"""


def write_corpus(name, count):
    lines = [random.sample(range(len(WORDS)), random.randint(2, 4)) for _ in range(count)]
    for suffix, spell in [("digits", str), ("words", WORDS.__getitem__)]:
        text = "".join(" ".join(map(spell, line)) + "\n" for line in lines)
        Path(f"{name}.{suffix}").write_text(text)


def test_train_resume_and_translate():
    write_corpus("train", 512)
    write_corpus("dev", 20)
    python("-m", "sockeye.train", *TRAINING.split(), "--max-checkpoints=1")
    log = python("-m", "sockeye.train", *TRAINING.split(), "--max-checkpoints=2")
    assert "resume" in log.lower()
    options = "--models model --use-cpu --beam-size 3 --batch-size 4 -i dev.digits -o found"
    python("-m", "sockeye.translate", *options.split())
    found, expected = (Path(name).read_text().splitlines() for name in ("found", "dev.words"))
    assert sum(a == b for a, b in zip(found, expected, strict=True)) >= 18
