"""Audit the built-in operations of torch and JAX, and print each accusation in full.

python -m tests.frameworks.survey torch|jax [NAME...]
"""

import sys
from collections import Counter
from importlib import import_module

from gradcheck.pipeline import audit_spec


def main(framework, *names):
    module = import_module(f"tests.frameworks.survey.{framework}_operations")
    specs = module.OPERATIONS | getattr(module, "MODULES", {})
    verdicts, methods = Counter(), Counter()
    for name in names or specs:
        report = audit_spec(specs[name])
        verdicts[report.verdict] += 1
        methods[report.method] += 1
        print(f"{name:36} {report.verdict:13} {report.method}", flush=True)
        if report.verdict != "pass" or report.method != "mpmath":
            print(report, end="\n\n")
    print(f"{verdicts.total()} audited: {dict(verdicts)}, by {dict(methods)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
