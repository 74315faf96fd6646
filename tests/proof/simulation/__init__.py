"""The production trader under faults drawn from a seed, on the stand-in's clock.

    python -m tests.proof.simulation 10000          # seeds 0 to 9999
    python -m tests.proof.simulation 1 --first 42 --trace

`run` is one seed's story, `machine` the trader's process and disk, `mischief` what people and
servers do between cycles, and `auditor` the rules, which it checks against the broker's truth.
"""
