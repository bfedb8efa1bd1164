import re
import subprocess
import sys
from pathlib import Path

import sparseops as so

EXAMPLES = Path(__file__).parents[2] / "client" / "examples"


def run_example(name, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(so.__file__).parents[1]))
    return subprocess.check_output([sys.executable, EXAMPLES / name], text=True, timeout=600)


def test_movielens_model_beats_the_baselines_and_recommends(monkeypatch):
    output = run_example("movielens.py", monkeypatch)

    scores = {
        name: float(score) for score, name in re.findall(r"^  (\d\.\d{4})  (.+)", output, re.M)
    }
    assert scores["the trained model"] < 0.88
    assert 0.9 < scores["user and movie averages"] < scores["the average rating"]
    stars = [float(value) for value in re.findall(r"(\d\.\d) stars", output)]
    assert len(stars) == 6
    assert min(stars) > 4


def test_word_embeddings_match_pytorch_and_find_the_paraphrase(monkeypatch):
    output = run_example("word_embeddings.py", monkeypatch)

    assert "Serving 30,522 word embeddings" in output
    assert float(re.search(r"embedding_bag: (\S+)", output)[1]) < 1e-6
    ranked = re.findall(r"^ +-?\d\.\d\d  (.+)", output, re.M)
    assert ranked[0] == "the cat is asleep on the couch"
