import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from firth.training.schedule import Schedule, compute_chunk_offsets


def list_jobs(schedule, first_round=0, max_round_count=3):
    rounds = range(first_round, schedule.epochs * schedule.rounds_per_epoch)
    tables = schedule.iter_job_tables(rounds, max_round_count)
    return [table.get_job(index) for table in tables for index in range(len(table.seeds))]


@given(
    lengths=st.lists(st.integers(0, 900), min_size=1, max_size=12).filter(sum),
    workers=st.integers(1, 9),
    rounds=st.integers(1, 7),
    by_document=st.booleans(),
)
def test_each_epoch_visits_every_token_once(lengths, workers, rounds, by_document):
    offsets = np.cumsum([0, *lengths])
    chunk_offsets = compute_chunk_offsets(
        offsets[-1], offsets[-1] // (rounds * workers), offsets if by_document else None
    )
    schedule = Schedule(chunk_offsets, workers, rounds, 2, 0.05, 0.01, 0)
    jobs = list_jobs(schedule)
    assert len(jobs) == 2 * rounds * workers
    for epoch_jobs in jobs[: rounds * workers], jobs[rounds * workers :]:
        visits = np.zeros(offsets[-1], int)
        for index, job in enumerate(epoch_jobs):
            shard_offsets = schedule.get_shard_offsets(index % workers)
            for start, stop in job.chunks:
                visits[start:stop] += 1
                assert shard_offsets[0] <= start < stop <= shard_offsets[-1]
        assert (visits == 1).all()


def test_jobs_have_linear_rate_decay_and_shuffled_chunks():
    rounds = list_jobs(Schedule(compute_chunk_offsets(100_000, 25_000), 1, 4, 2, 0.09, 0.01, 0))
    np.testing.assert_allclose(
        [job.learning_rates for job in rounds], [(0.09 - n / 100, 0.08 - n / 100) for n in range(8)]
    )
    assert all(abs(job.token_count - 25_000) < 300 for job in rounds)
    assert not np.array_equal(rounds[0].chunks, rounds[4].chunks)
    assert np.ptp(rounds[0].chunks) > 90_000


def test_resumed_schedule_matches_full_schedule():
    schedule = Schedule(compute_chunk_offsets(10_000, 1_000), 2, 5, 3, 0.05, 0.01, 7)
    for expected, resumed in zip(list_jobs(schedule)[14:], list_jobs(schedule, 7, 1), strict=True):
        np.testing.assert_equal(resumed, expected)
