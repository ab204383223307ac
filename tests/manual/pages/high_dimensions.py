from pathlib import Path

PAGE_PATH = Path(__file__).resolve().parents[3] / "docs" / "high-dimensions.md"


def check_results(namespace):
    printed_block = f"```text\n{namespace['diagnostic']}\n```"
    assert printed_block in PAGE_PATH.read_text(encoding="utf-8")
