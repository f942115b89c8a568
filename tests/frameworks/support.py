"""The report of a short run, whatever its verdict."""

from gradcheck import GradientError, audit, check


def audited(*target, max_examples=15, **options):
    return _report(audit, *target, max_examples=max_examples, **options)


def checked(*target, **options):
    return _report(check, *target, **options)


def _report(run, *target, **options):
    try:
        return run(*target, **options)
    except GradientError as failure:
        return failure.report
