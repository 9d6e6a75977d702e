"""Learning-rate schedules."""

import pickle

import pytest

from minimx import lr_scheduler, optimizer

KINDS = {
    "Factor": {"step": 8, "factor": 0.5},
    "MultiFactor": {"step": [8, 12], "factor": 0.5},
    "Poly": {"max_update": 15, "final_lr": 0.001},
    "Cosine": {"max_update": 15, "final_lr": 0.001},
}
each_kind = pytest.mark.parametrize("kind", KINDS)


def make(kind, **options):
    return getattr(lr_scheduler, f"{kind}Scheduler")(**KINDS[kind], **options)


def rates(schedule):
    return [schedule(update) for update in range(20)]


@each_kind
@pytest.mark.parametrize("warmup", [0, 5])
def test_an_optimizers_rate_is_the_one_that_a_schedule_starts_from(kind, warmup):
    schedule = make(kind, warmup_steps=warmup)
    optimizer.SGD(learning_rate=0.4, lr_scheduler=schedule)
    assert rates(schedule) == rates(make(kind, warmup_steps=warmup, base_lr=0.4))


@each_kind
def test_a_rate_does_not_depend_on_those_asked_for_before(kind):
    schedule = make(kind, warmup_steps=5)
    want = rates(schedule)
    assert rates(schedule) == want
    assert [make(kind, warmup_steps=5)(update) for update in range(20)] == want


@each_kind
def test_a_schedule_that_release_0_1_pickled_goes_on(kind):
    schedule = make(kind, base_lr=0.4, warmup_steps=5)
    schedule(10)
    for name in [name for name in vars(schedule) if name.startswith("_")]:
        delattr(schedule, name)
    loaded = pickle.loads(pickle.dumps(schedule))
    assert loaded(13) == make(kind, base_lr=0.4, warmup_steps=5)(13)


def test_a_subclass_warms_up_to_the_optimizers_rate_and_may_keep_its_own_in_base_lr():
    class Halving(lr_scheduler.LRScheduler):
        def __call__(self, num_update):
            if num_update < self.warmup_steps:
                return self.get_warmup_lr(num_update)
            self.base_lr /= 2
            return self.base_lr

    schedule = Halving(warmup_steps=2)
    optimizer.SGD(learning_rate=1, lr_scheduler=schedule)
    assert [schedule(update) for update in (1, 2, 3, 1)] == [0.5, 0.5, 0.25, 0.5]
