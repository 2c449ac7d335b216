"""BARGAIN on a classifier's guesses. Prints, for each case, the rows asked and those wrong."""

import json
import sys

from BARGAIN import BARGAIN_A, Oracle, Proxy


def decide(guesses: list[str], margins: list[float], truth: list[str], allowed: int) -> list[int]:
    proxy, oracle = Proxy(verbose=False, max_workers=1), Oracle(verbose=False, max_workers=1)
    proxy.proxy_func = lambda row: (guesses[row], margins[row])
    oracle.oracle_func = lambda row, guess: (guess == truth[row], truth[row])
    bargain = BARGAIN_A(proxy, oracle, 1 - allowed / len(truth), delta=0.05, verbose=False)
    answers, asked = bargain.process(list(range(len(truth))), return_oracle_usage=True)
    return [sum(asked), sum(a != b for a, b in zip(answers, truth, strict=True))]


if __name__ == "__main__":
    print(json.dumps([decide(**case) for case in json.load(sys.stdin)["cases"]]))
