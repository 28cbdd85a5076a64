import threading

import numpy as np
import pytest
import sqlalchemy as sa

from service.store import jobs
from service.store.attempt import MAX_TRIES, Attempt
from service.store.jobs import JobSpec
from service.worker.execution import execute
from service.worker.process import tidy
from tests.support.calls import QUICK, finish, ok, result_of, start
from tests.support.processes import eventually


def workflows(store):
    with store.database.transaction() as connection:
        return connection.scalar(sa.text("SELECT count(*) FROM workflow_status"))


def test_a_cancelled_job_leaves_the_queue_at_once_and_then_no_trace(store):
    cancelled, kept = (
        store.jobs.submit(JobSpec("score", {}, arrays={"images": [0.0]}), 0).id for _ in range(2)
    )
    store.jobs.cancel(cancelled)
    assert store.queue.live_jobs() == {kept}
    assert [path.name for path in store.settings.data_dir.glob("jobs/*")] == [f"{kept}.arrays.npz"]
    tidy(store)
    assert (workflows(store), store.queue.live_jobs()) == (1, {kept})


@pytest.mark.slow
def test_a_job_whose_workflow_has_ended_without_it_still_runs(store, launch):
    api = launch(workers=0).api
    job_id = start(api, QUICK)
    store.queue.cancel(job_id)
    result_of(launch().api, job_id)


def test_only_tries_without_progress_count(store):
    attempt = Attempt(store, store.jobs.submit(JobSpec("training", {}), 0).id, "worker")
    for _ in range(2 * MAX_TRIES):
        assert attempt.claim()
        attempt.note_checkpoint()
    assert [attempt.claim() for _ in range(MAX_TRIES + 1)] == [True] * MAX_TRIES + [False]
    assert store.jobs.get(attempt.job_id).status == "failed"


def test_old_jobs_go_but_stay_counted(store):
    ended, waiting = (store.jobs.submit(JobSpec("training", {}), 0).id for _ in range(2))
    store.jobs.cancel(ended)
    counts = store.jobs.counts()
    store.settings.keep_jobs_days = 1
    store.jobs.delete_expired()
    assert store.jobs.get(ended)
    store.settings.keep_jobs_days = 0
    store.jobs.delete_expired()
    with store.database.transaction() as connection:
        assert connection.scalars(sa.text("SELECT id FROM jobs")).all() == [waiting]
    assert store.jobs.counts() == counts == {("training", "cancelled"): 1, ("training", "queued"): 1}


def test_the_inference_keys_jobs_are_kept_briefly_and_few(store, monkeypatch):
    def ended(**options):
        return store.jobs.cancel(store.jobs.submit(JobSpec("sample", {}), 0, **options).id).id

    def kept():
        store.jobs.delete_expired()
        with store.database.transaction() as connection:
            return connection.scalars(sa.text("SELECT id FROM jobs ORDER BY position")).all()

    store.settings.max_queued_jobs = 20
    owners, keys = ended(), [ended(for_inference_key=True) for _ in range(3)]
    assert kept() == [owners, *keys[1:]]
    monkeypatch.setattr(jobs, "INFERENCE_KEY_KEPT_SECONDS", 0)
    assert kept() == [owners]


@pytest.mark.slow
def test_a_job_whose_arrays_are_lost_names_the_file(store, launch):
    job_id = store.jobs.submit(JobSpec("log_z", {}, arrays={"weights": [[0.0]]}), 0).id
    (store.settings.data_dir / "jobs" / f"{job_id}.arrays.npz").unlink()
    api = launch().api
    assert f"{job_id}.arrays.npz is missing" in finish(api, job_id)["error"]
    ok(api.delete(f"/v1/jobs/{job_id}"), 204)


def test_a_job_waits_for_storage_to_come_back(store):
    asked = {"method": "exact", "seed": 0, "effort": 1, "label_units": 0}
    job_id = store.jobs.submit(JobSpec("log_z", asked, arrays={"weights": np.zeros((2, 3))}), 0).id
    folder = store.settings.data_dir / "jobs"
    away = folder.rename(folder.with_name("away"))
    folder.symlink_to(folder)  # a loop, which is an error and not a missing file
    worker = threading.Thread(target=execute, args=[store, job_id, "worker"], daemon=True)
    worker.start()
    eventually(lambda: store.jobs.get(job_id).progress.stage == "waiting for storage")
    (link := folder.with_name("link")).symlink_to(away)
    link.replace(folder)
    worker.join()
    assert store.jobs.get(job_id).result["log_z"] == pytest.approx(5 * np.log(2))
