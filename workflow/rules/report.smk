from gemmtune.report.captions import CAPTIONS


report: "../report/workflow.rst"


rule report:
    input:
        paths.PROVENANCE,
        paths.PLAN,
        paths.OUTCOMES,
        paths.TIMINGS,
        paths.SCORES,
        paths.SHIPPED,
    output:
        page=report(
            paths.REPORT, caption="../report/page.rst", category="Results", labels={"file": "report.html"}
        ),
        summary=report(
            paths.SUMMARY,
            caption="../report/summary.rst",
            category="Results",
            labels={"file": "summary.json"},
        ),
        plots=report(
            directory(paths.PLOTS),
            patterns=["{plot}.png"],
            caption="../report/plot.rst",
            category="Plots",
            labels={"plot": "{plot}"},
        ),
    params:
        settings=settings("min_gain", "max_kernels"),
        captions=CAPTIONS,
    script:
        "../../scripts/report.py"
