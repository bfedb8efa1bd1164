import pytest

from tally import main

PASSED = '<testcase status="run"/>'
FAILED = '<testcase status="fail"><failure/></testcase>'
SKIPPED = (
    '<testcase status="notrun"><skipped message="SKIP_REGULAR_EXPRESSION_MATCHED"/></testcase>'
)
NOT_FOUND = '<testcase status="notrun"><skipped message="Unable to find executable"/></testcase>'


@pytest.mark.parametrize(
    ("cases", "runner_status", "line", "status"),
    [
        (PASSED + SKIPPED, 0, "1 passed, 0 failed, 1 skipped", 0),
        (PASSED + FAILED + NOT_FOUND, 8, "1 passed, 2 failed, 0 skipped", 1),
        (PASSED, 139, "1 passed, 1 failed, 0 skipped", 1),
        ("", 0, "0 passed, 0 failed, 0 skipped", 1),
    ],
)
def test_the_closing_line_is_true(cases, runner_status, line, status, tmp_path, capsys):
    report = tmp_path / "report.xml"
    report.write_text(f"<testsuite>{cases}</testsuite>")

    assert main([str(report), str(runner_status)]) == status
    assert capsys.readouterr().out == line + "\n"
