"""The benchmark that users run on their own model and their own file."""

import pandas as pd

from benchmarks import coding


def test_a_coded_file_is_scored_at_any_endpoint(provider, tmp_path, capsys):
    codes = ["Late; lost", "late", "Lost", "Lost", None]
    texts = ["late and lost", "late", "lost", "gone", "not coded"]
    pd.DataFrame({"said": texts, "gold": codes}).to_csv(tmp_path / "own.csv", index=False)
    provider.script = lambda r: {"codes": [c for c in ("late", "lost") if c in r.data["text"]]}
    endpoint = ["--model", "mock", "--base-url", provider.url, "--prices", "1", "2"]
    file = ["--file", str(tmp_path / "own.csv"), "--column", "said", "--labels", "gold"]
    coding.main([*endpoint, *file])
    assert "| 4 | 0 | 0.89 | 75% | 12.5 |" in capsys.readouterr().out
