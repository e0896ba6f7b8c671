rule deploy:
    """Write each way of shipping the winners, and keep those that pass their read-back."""
    input:
        paths.PROVENANCE,
        paths.OUTCOMES,
        paths.TIMINGS,
        paths.SCORES,
        paths.LOGIC,
        config.get("tunableop_validators", []),
    output:
        directory(paths.DEPLOY),
        paths.SHIPPED,
    resources:
        **device_resources(),
    params:
        settings=settings("library", "logic", "min_gain", "problems", "tunableop_validators"),
    script:
        "../../scripts/deploy.py"
