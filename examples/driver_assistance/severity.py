"""A stand-in for a simulator. It takes a DataFrame with a row a scenario."""


def severity(scenarios):
    return {"severity": scenarios.sum(axis=1)}
