"""What a job or a request for log Z came to, in words."""

from service.cli.following import result_of
from service.cli.output import Record, print_json, print_line, print_record, print_table, tell

SPLITS = ("train", "validation", "test")


def print_ended_job(job: Record, as_json: bool) -> None:
    """JSON is the whole job, however it ended. One that did not succeed then raises."""
    if as_json:
        print_json(job)
    result = result_of(job)
    if not as_json:
        _print_result(job, result)
    for warning in result.get("metrics", {}).get("warnings", []):
        tell(f"Warning: {warning['message']}")


def print_log_z(result: Record) -> None:
    if result["method"] == "exact":
        print_line(f"log Z = {result['log_z']:.6f} (exact)")
    else:
        low, high = result["interval"]
        verdict = "" if result["reliable"] else ", unreliable"
        print_line(f"log Z = {result['log_z']:.3f} (estimated by AIS: {low:.3f} to {high:.3f}{verdict})")
    for doubt in result["doubts"]:
        tell(f"Warning: {doubt}")


def format_metric(name: str, value: float) -> str:
    return f"{value:.2%}" if name == "error_rate" else f"{value:.6f}"


def _print_result(job: Record, result: Record) -> None:
    if job["kind"] == "training":
        _print_training(result, job["request"]["name"])
    elif job["kind"] == "log_z":
        print_log_z(result)
    else:
        print_record(result, as_json=False)


def _print_training(result: Record, name: str | None) -> None:
    named = f", named {name}," if name else ""
    print_line(f"Trained {result['model']}{named} in {result['seconds']:.1f} s.")
    splits = {split: metrics for split in SPLITS if (metrics := result["metrics"].get(split))}
    columns = list(next(iter(splits.values()), ()))
    rows = [
        [split, *(format_metric(column, metrics[column]) for column in columns)]
        for split, metrics in splits.items()
    ]
    print_table([["SPLIT", *map(str.upper, columns)], *rows])
