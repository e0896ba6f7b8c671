# Interrupted steps resume from the journal, so running them again is always right.
rerun-incomplete: true
# The jobs form a chain, which leaves a solver nothing to choose.
scheduler: greedy
quiet: [rules, host, progress]
