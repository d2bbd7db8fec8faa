from claims import verdicts
from claims.judges import no_rows
from pellucid_report import report


def test_no_page_without_rows_holds_a_secret():
    assert not verdicts.run(no_rows.judge, range(12))[no_rows.CLAIM].false_cases


def test_the_judge_finds_every_kind_of_secret_on_a_page_with_rows(monkeypatch):
    monkeypatch.setattr(no_rows, "report", lambda *data, **options: report(*data, **options | {"include_rows": True}))
    (verdict,) = no_rows.judge(1)
    assert verdict.case.endswith("a word, a number, a point of a curve, a remainder, a count")
