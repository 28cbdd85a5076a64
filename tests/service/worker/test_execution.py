from types import SimpleNamespace
from unittest.mock import Mock

from service import memory
from service.memory import Budget, Claim, reserve
from service.worker import execution


def test_a_job_waits_for_the_memory_that_another_holds(monkeypatch):
    monkeypatch.setattr(memory, "PATIENCE_SECONDS", 0)
    monkeypatch.setattr(execution, "RETRY_SECONDS", 0)
    monkeypatch.setattr(execution, "_compute", lambda *_: reserve(600) or {"done": True})
    other = Claim(budget := Budget(1000), lambda: False)
    other.resize(600)
    attempt = Mock(store_result=lambda result: result)
    attempt.report.side_effect = lambda *_, **__: other.resize(0)
    execution._run(SimpleNamespace(budget=budget), attempt)
    attempt.report.assert_called_once_with("waiting for memory", 0, at_once=True)
    attempt.succeed.assert_called_once_with({"done": True})
    assert budget.held == 0
