"""Through a release's whole life, whatever works without postrender works with it.

Each story is lived twice, side by side. After each step, each webhook gets a request.
"""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.custom_kinds import defined
from tests.support.life_cycle import CHARTS_BY_CERTIFICATE, DEFINITIONS, LifeCycle, Step

# The one step that may do harm. The step after it must repair the release.
BYPASS = Step("bypass", "deploy", plain=True)
REPAIR = Step("repair", "deploy")
RESTART = Step("restart", "restart")
UNINSTALL = Step("uninstall", "uninstall", plain=True)
HELM_STORIES = {
    "adopted": [
        Step("install", "deploy", plain=True),
        Step("failed-adoption", "fail"),
        Step("adopt", "deploy"),
        Step("no-change", "deploy"),
        Step("add-webhook", "deploy", extra=True),
        Step("failed-upgrade", "fail", extra=True),
        Step("roll-back", "roll_back", plain=True, back_to="no-change"),
        BYPASS,
        REPAIR,
        Step("roll-back-adoption", "roll_back", plain=True, back_to="install"),
        RESTART,
        UNINSTALL,
    ],
    "from-the-start": [Step("install", "deploy"), BYPASS, REPAIR, RESTART, UNINSTALL],
}
SELF_HEALS = [Step("no-change", "self_heal"), Step("add-webhook", "self_heal", extra=True), RESTART]
ARGO_STORIES = {
    "healed-into-adoption": [
        Step("install", "sync", plain=True),
        Step("adopt", "self_heal"),
        *SELF_HEALS,
    ],
    "synced-from-the-start": [Step("install", "sync"), *SELF_HEALS],
}
STORIES = HELM_STORIES | ARGO_STORIES
# The first story takes both majors. In the others, one shows all that differs.
MAJORS = {"from-the-start": [4], "healed-into-adoption": [4], "synced-from-the-start": [3]}
CASES = {
    f"{chart}-helm{major}-{story}": (chart, major, story)
    for chart in CHARTS_BY_CERTIFICATE
    for story in STORIES
    for major in MAJORS.get(story, [3, 4])
}

# Helm 4 will not write the Secret's placeholders over the operator's values, and stops half way.
CONFLICT = {"command": "failed"}
# A self-heal runs no hook, so a new webhook gets no CA.
NO_CA = {step: {"configmaps": "rejected"} for step in ("add-webhook", "restart")}
# What goes wrong without postrender. It is spelt out, so that a fault of the stand-ins cannot
# excuse one of postrender's.
CHARTS_OWN_FAULTS = {
    "empty-secret-helm4-adopted": {
        **{step.name: CONFLICT for step in HELM_STORIES["adopted"][1:-2]},
        # Helm goes back to the failed adoption, whose image does not run.
        "failed-upgrade": {**CONFLICT, "pods": "skipped", "sparkapplications": "skipped"},
    },
    "empty-secret-helm4-from-the-start": {"bypass": CONFLICT, "repair": CONFLICT},
    "certgen-helm4-healed-into-adoption": NO_CA,
    "certgen-helm3-synced-from-the-start": NO_CA,
}


@pytest.fixture(scope="module", autouse=True)
def custom_kinds(control_plane):
    with defined(control_plane.api, DEFINITIONS):
        yield


def harms(steps, control, treated):
    found = {}
    for step in steps:
        excused = set(control[step.name])
        if not step.plain and step.action == "deploy":
            # Helm 4 refuses a chart's placeholders, but postrender is there to remove them.
            excused.discard("command")
        faults = {what: how for what, how in treated[step.name].items() if what not in excused}
        if faults and step != BYPASS:
            found[step.name] = faults
    return found


def live_twice(api, folder, chart, major, steps):
    runs = [
        LifeCycle(api, CHARTS_BY_CERTIFICATE[chart], major, folder / name, name == "with")
        for name in ("without", "with")
    ]
    try:
        with ThreadPoolExecutor(2) as pool:
            return list(pool.map(lambda run: run.live(steps), runs))
    finally:
        for name, run in zip(("WITHOUT", "WITH"), runs, strict=True):
            print(f"{name} POSTRENDER", *filter(None, run.log), sep="\n")


@pytest.mark.parametrize("case", CASES)
def test_what_works_without_postrender_works_with_it(api, tmp_path, case):
    chart, major, story = CASES[case]
    control, treated = live_twice(api, tmp_path, chart, major, STORIES[story])
    own_faults = {step: faults for step, faults in control.items() if faults}
    assert own_faults == CHARTS_OWN_FAULTS.get(case, {})
    assert harms(STORIES[story], control, treated) == {}


@pytest.mark.parametrize(
    ("chart", "major"), [("certgen", 3), ("render-time", 3), ("render-time", 4), ("cert-jobs", 4)]
)
def test_handing_the_certificate_to_cert_manager_and_taking_it_back(api, tmp_path, chart, major):
    on = ("--set", "cert-manager.enabled=true")
    steps = [
        Step("install", "deploy", plain=True),
        Step("adopt", "deploy", options=on),
        Step("add-webhook", "deploy", extra=True, options=on),
        Step("roll-back", "roll_back", plain=True, back_to="adopt"),
        Step("remove", "deploy"),
        RESTART,
        Step("adopt-again", "deploy", options=on),
        UNINSTALL,
    ]
    life = LifeCycle(api, CHARTS_BY_CERTIFICATE[chart], major, tmp_path, postrender=True)
    assert life.live(steps) == {step.name: {} for step in steps}, life.log


@pytest.mark.parametrize(
    ("chart", "option", "adopted", "added"),
    [
        ("certgen", "unique-names.evidence=lenient", False, False),
        ("render-time", "ignore-differences.renderTime=true", True, True),
    ],
)
def test_the_comparison_sees_the_harm_of_an_unsafe_option(
    api, tmp_path, chart, option, adopted, added
):
    options = ("--set", option)
    steps = [
        Step("install", "sync", plain=not adopted, options=options),
        Step("self-heal", "self_heal", extra=added, options=options),
    ]
    found = harms(steps, *live_twice(api, tmp_path, chart, 4, steps))
    assert list(found) == ["self-heal"]
    assert "rejected" in found["self-heal"].values()
