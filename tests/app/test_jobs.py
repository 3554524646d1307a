import threading

from loadveil.app.jobs import BackgroundJob
from loadveil.progress import report_progress


def test_cancelled_work_ends_at_next_progress_event():
    start_loop, resumed, threads, steps = threading.Event(), threading.Event(), [], []

    def work():
        threads.append(threading.current_thread())
        for step in range(1, 4):
            report_progress("Working", step, 4)
            steps.append(step)
            start_loop.set()
            resumed.wait()

    job = BackgroundJob(work)
    start_loop.wait()
    assert job.progress == ("Working", 0.25)
    job.cancel()
    resumed.set()
    threads[0].join()
    assert (job.state, steps) == ("cancelled", [1])


def test_unexpected_error_is_logged_and_not_shown(caplog):
    (job := BackgroundJob(lambda: {}["private detail"])).wait()
    assert job.state == "failed"
    assert "private detail" not in str(job.error)
    assert "KeyError" in caplog.text
