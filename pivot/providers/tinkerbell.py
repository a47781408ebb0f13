"""Tinkerbell, its BMC controller, and its Cluster API provider (CAPT).

A Workflow, Job or Task without status runs again: it power-cycles the host and writes its disk.
So does a TinkerbellMachine that finds no Hardware labelled as its own and marked as provisioned.
"""

from collections.abc import Iterator, Mapping

from pivot.objects import meta, paths
from pivot.objects.findings import Check, Finding, Severity
from pivot.objects.keys import CONFIG_MAP, SECRET, GroupKind, Key, Obj, key_of
from pivot.objects.resources import CRDS
from pivot.providers.cluster_api import CLUSTER, CLUSTER_NAME, INFRASTRUCTURE
from pivot.providers.metal3 import HOST_CONSUMER_STAYS, NAMESPACE_IN_PROVIDER_ID
from pivot.providers.model import Anchor, Control, Fleet, Kind, Provider
from pivot.providers.pause import Pause
from pivot.providers.references import Link, Ref, Relation, holds, joins, mentions
from pivot.providers.scene import SOURCE, TARGET, Reach, Rename, Scene

# The name of the third cluster, where Tinkerbell runs apart from the fleet.
TINKERBELL = "tinkerbell"

GROUP = "tinkerbell.org"
BMC = f"bmc.{GROUP}"
HARDWARE = GroupKind(GROUP, "Hardware")
TEMPLATE = GroupKind(GROUP, "Template")
WORKFLOW = GroupKind(GROUP, "Workflow")
RULE_SET = GroupKind(GROUP, "WorkflowRuleSet")
BMC_MACHINE = GroupKind(BMC, "Machine")
JOB = GroupKind(BMC, "Job")
TASK = GroupKind(BMC, "Task")
MACHINE = GroupKind(INFRASTRUCTURE, "TinkerbellMachine")

OWNER_NAME = f"v1alpha1.{GROUP}/ownerName"
OWNER_NAMESPACE = f"v1alpha1.{GROUP}/ownerNamespace"
PROVISIONED = f"v1alpha1.{GROUP}/provisioned"

_FINISHED = ("SUCCESS", "FAILED", "TIMEOUT")
_PLAIN_RESOURCES = {"secrets": SECRET, "configmaps": CONFIG_MAP}

JOB_IN_FLIGHT = Check(
    "job-in-flight",
    "Add --wait 10m to wait until the job ends. If it never will, delete it.",
    transient=True,
    overridable=False,
    about="A Workflow, BMC Job or Task has not ended.",
)
HARDWARE_NOT_PROVISIONED = Check(
    "hardware-not-provisioned",
    "Add --wait 10m to wait until it is provisioned. "
    "Otherwise the target may install the server again.",
    transient=True,
    about="Hardware in use lacks its `provisioned` mark or state.",
)
HARDWARE_MISSING = Check(
    "hardware-missing",
    "Add --tinkerbell-kubeconfig for the cluster that has the Hardware, and check the Hardware's "
    "owner labels.",
    local=True,
    about="A machine's Hardware is not found, or is not labelled as its own.",
)
HARDWARE_UNPAUSED = Check(
    "hardware-unpaused",
    "Let only one cluster's DHCP server reach these hosts, and do not create machines during the "
    "move.",
    Severity.WARNING,
    about="Hardware moves.",
)
HARDWARE_ELSEWHERE = Check(
    "hardware-elsewhere",
    "Make sure that the target's controller uses the Tinkerbell cluster that has the Hardware.",
    Severity.WARNING,
    about="The controller reaches Hardware through a kubeconfig of its own.",
)
HARDWARE_REFERENCE = Check(
    "hardware-reference",
    "If future Workflows need that object, add --include KIND/NAME.",
    Severity.WARNING,
    about="`spec.references` names an object that is not carried.",
)
WORKFLOW_SCHEMA = Check(
    "workflow-schema",
    "Install a version of Tinkerbell whose Workflows have spec.disabled, or add --exclude "
    "Workflow.",
    overridable=False,
    about="A Workflow could not be created disabled.",
)

_CLAIM = Ref(
    f"metadata.labels[{OWNER_NAME}]",
    MACHINE,
    Relation.JOINS,
    optional=True,
    namespace_field=OWNER_NAMESPACE,
)
# In another namespace these labels stand in for an owner reference.
_MADE_FOR = Ref(
    f"metadata.labels[capt.{GROUP}/machine-name]",
    MACHINE,
    Relation.JOINS,
    optional=True,
    namespace_field=f"capt.{GROUP}/machine-namespace",
)
_OVERRIDE = Ref(f"metadata.annotations[hardware.{GROUP}/capt-template-override]", TEMPLATE)
# CAPT has renamed the first to the second. With no namespace, each means that of the Hardware.
_TEMPLATE_REFS = tuple(
    Ref(f"spec.{field}", TEMPLATE, optional=True)
    for field in ("templateOverrideRef", "templateRef")
)
_INLINE_TEMPLATES = ("spec.templateOverride", "spec.templateInline")
_BMC_REF = holds("spec.bmcRef", BMC_MACHINE)
_JOB_MACHINE = joins("spec.machineRef", BMC_MACHINE)
_RPC = "spec.connection.providerOptions.rpc"


def _in_flight(job: Obj) -> str | None:
    if job["kind"] != WORKFLOW.kind:
        ended = meta.is_true(job, "Completed") or meta.is_true(job, "Failed")
        return None if ended else "has not finished yet"
    if state := str(paths.get(job, "status.state", "")):
        # Older stacks prefix every state.
        return None if state.removeprefix("STATE_") in _FINISHED else f"is still {state}"
    return None if paths.get(job, "spec.disabled") else "is about to start"


def _check_job(job: Obj, _: Fleet) -> Iterator[Finding]:
    if state := _in_flight(job):
        yield JOB_IN_FLIGHT.on(key_of(job), f"It {state}.")


def _check_hardware(hardware: Obj, fleet: Fleet) -> Iterator[Finding]:
    key = key_of(hardware)
    for link in _CLAIM.links(hardware):
        if not fleet.goes(link.to):
            fate = "stays on the source" if fleet.get(link.to) else "was not found"
            yield HOST_CONSUMER_STAYS.on(key, f"It is claimed by {link.to}, which {fate}.")
    for at, reference in paths.find(hardware, "spec.references.*"):
        plural = (reference.get("group", ""), reference.get("resource", ""))
        kinds = [
            k for k, s in fleet.catalog.kinds.items() if (k.group, s.preferred.plural) == plural
        ]
        where = (reference.get("namespace", ""), reference.get("name", ""))
        if not any(fleet.goes(Key(*kind, *where)) for kind in kinds):
            what = f"{plural[1]} {'/'.join(where)}"
            yield HARDWARE_REFERENCE.on(
                key, f"Its {paths.show(at)} names {what}, which does not move with it."
            )


def _hardware_references(hardware: Obj) -> Iterator[Link]:
    for at, reference in paths.find(hardware, "spec.references.*"):
        kind = None if reference.get("group") else _PLAIN_RESOURCES.get(reference.get("resource"))
        if kind and reference.get("name") and reference.get("namespace"):
            to = Key(*kind, reference["namespace"], reference["name"])
            yield Link(to, Relation.USES, paths.show(at), optional=True)


def _hardware_of(machine: Obj) -> Iterator[Link]:
    scheme, _, path = str(paths.get(machine, "spec.providerID", "")).partition("://")
    namespace, _, name = path.partition("/")
    if scheme == "tinkerbell" and name:
        yield Link(Key(*HARDWARE, namespace, name), Relation.HOLDS, "spec.providerID", True)


def _templates_of(machine: Obj, objects: Mapping[Key, Obj]) -> Iterator[Link]:
    """Those that the machine or its TinkerbellCluster names, where CAPT looks for them."""
    home = Key(*CLUSTER, key_of(machine).namespace, meta.labels(machine).get(CLUSTER_NAME, ""))
    above = Ref("spec.infrastructureRef").links(objects[home]) if home in objects else ()
    for user in (machine, *(objects[link.to] for link in above if link.to in objects)):
        for hardware in _hardware_of(machine):
            beside = meta.with_metadata(user, namespace=hardware.to.namespace)
            for link in (link for ref in _TEMPLATE_REFS for link in ref.links(beside)):
                yield link._replace(via=f"{link.via} of {key_of(user)}")


def _check_machine(machine: Obj, _: Fleet) -> Iterator[Finding]:
    if not any(_hardware_of(machine)):
        yield HARDWARE_NOT_PROVISIONED.on(key_of(machine), "It has no Hardware yet.")


def _rule_set_template(rule_set: Obj) -> Iterator[Link]:
    if name := paths.get(rule_set, "spec.workflow.template.ref"):
        namespace = paths.get(rule_set, "spec.workflow.namespace") or key_of(rule_set).namespace
        yield Link(Key(*TEMPLATE, namespace, name), Relation.USES, "spec.workflow.template.ref")


def _rule_set_renamed(rule_set: Obj, rename: Rename) -> Obj:
    at = ("spec", "workflow", "namespace")
    return paths.put(rule_set, at, rename(old)) if (old := paths.get(rule_set, at)) else rule_set


def remote_hardware(scene: Scene, user: Key, link: Link) -> tuple[Obj | None, list[Finding]]:
    """The Hardware in the Tinkerbell cluster, and what is wrong there for the object using it."""
    key = link.to
    listed = scene.look(TINKERBELL, HARDWARE, key.namespace)
    _, workflows, jobs, tasks = (
        scene.look(TINKERBELL, kind, key.namespace) or {}
        for kind in (BMC_MACHINE, WORKFLOW, JOB, TASK)
    )
    if listed is None:
        return None, []
    if key not in listed:
        return None, [HARDWARE_MISSING.on(user, f"The Tinkerbell cluster has no {key}.")]
    if key in scene.objects and meta.uid(scene.objects[key]) == meta.uid(listed[key]):
        message = (
            f"The Tinkerbell cluster is also the source, so the move would take {key} out of it."
        )
        remedy = "To leave it there, add --exclude Hardware --allow reference-stays."
        return None, [HARDWARE_MISSING.on(user, message, remedy=remedy)]
    scene.reaches.add(Reach(user, TINKERBELL, key, link.via))
    bmc = {each.to for each in _BMC_REF.links(listed[key])}
    its = {k: v for k, v in jobs.items() if any(to.to in bmc for to in _JOB_MACHINE.links(v))}
    uids = {meta.uid(job) for job in its.values()}
    its |= {k: v for k, v in tasks.items() if any(ref["uid"] in uids for ref in meta.owners(v))}
    its |= {k: v for k, v in workflows.items() if paths.get(v, "spec.hardwareRef") == key.name}
    return listed[key], [
        JOB_IN_FLIGHT.on(user, f"In the Tinkerbell cluster, {name} {state}.")
        for name, job in sorted(its.items())
        if (state := _in_flight(job))
    ]


def _inspect(scene: Scene) -> Iterator[Finding]:
    external = 0
    for key, machine in scene.of_kind(MACHINE).items():
        for link in _hardware_of(machine):
            external += link.to not in scene.objects and TINKERBELL in scene.clusters
            yield from _inspect_machine(scene, key, link)
    if external:
        yield HARDWARE_ELSEWHERE.on(
            None,
            "The Tinkerbell provider (CAPT) uses Hardware in another cluster. "
            "That is a setting of its controller, which pivot does not move.",
        )
    if scene.of_kind(HARDWARE) and not scene.in_place:
        yield HARDWARE_UNPAUSED.on(
            None,
            "Hardware cannot be paused. Both clusters will have it from the pause until pivot "
            "deletes it from the source.",
        )
    if scene.of_kind(WORKFLOW):
        for cluster in (SOURCE, TARGET):
            yield from _inspect_schema(scene, cluster)


def _inspect_machine(scene: Scene, key: Key, link: Link) -> Iterator[Finding]:
    hardware = scene.objects.get(link.to)
    if hardware:
        if scene.target_key(link.to) != link.to:
            yield NAMESPACE_IN_PROVIDER_ID.on(
                key, f"Its providerID names {link.to.path}, whose namespace you are renaming."
            )
    elif scene.target_key(key) != key:
        yield NAMESPACE_IN_PROVIDER_ID.on(
            key,
            f"{link.to} does not move, and its labels name the namespace that you are renaming.",
            remedy=(
                "Move it without renaming its namespace. "
                "Otherwise the target would claim other Hardware."
            ),
        )
    if hardware is None and TINKERBELL in scene.clusters:
        hardware, findings = remote_hardware(scene, key, link)
        yield from findings
    elif hardware is None:
        yield HARDWARE_MISSING.on(
            key,
            f"{link.to} does not move with it, so pivot cannot check who claims that Hardware, or "
            "whether a job is running on it.",
        )
    if hardware is None:
        return
    # CAPT goes by the labels alone, and takes any free Hardware if none has them.
    if key not in {claim.to for claim in _CLAIM.links(hardware)}:
        yield HARDWARE_MISSING.on(key, f"The owner labels of {link.to} do not name this machine.")
    elif meta.annotations(hardware).get(PROVISIONED) != "true":
        yield HARDWARE_NOT_PROVISIONED.on(
            key, f"{link.to} does not have the annotation {PROVISIONED} yet."
        )


def _inspect_schema(scene: Scene, cluster: str) -> Iterator[Finding]:
    """Known beforehand, since a copy whose `disabled` is pruned starts as it is created."""
    used = {obj["apiVersion"].rpartition("/")[2] for obj in scene.of_kind(WORKFLOW).values()}
    for crd in (scene.look(cluster, CRDS.group_kind, "", f"workflows.{GROUP}") or {}).values():
        for version in paths.get(crd, "spec.versions", []):
            if version["name"] not in used and not version.get("storage"):
                continue
            schema = paths.get(version, "schema.openAPIV3Schema", {})
            spec = paths.get(schema, "properties.spec", schema)
            keeps_all = spec.get("x-kubernetes-preserve-unknown-fields")
            if not (keeps_all or paths.get(spec, "properties.disabled")):
                yield WORKFLOW_SCHEMA.on(
                    None,
                    f"The {cluster}'s Workflows have no spec.disabled, so pivot cannot pause them.",
                )
            # `disabled` holds only while the state is empty.
            elif cluster == TARGET and paths.get(
                schema, "properties.status.properties.state.default"
            ):
                yield WORKFLOW_SCHEMA.on(
                    None,
                    "The target gives each new Workflow a default state, which would start the "
                    "copy.",
                    remedy=(
                        "Remove the default of status.state from the target's CRD, or add "
                        "--exclude Workflow."
                    ),
                )


def _one_shot(*refs: Ref) -> Kind:
    return Kind(
        control=Control.INERT,
        root=True,
        one_shot=True,
        refs=refs,
        check=_check_job,
        secret_fields=(_RPC,),
    )


PROVIDER = Provider(
    name="tinkerbell",
    kinds={
        HARDWARE: Kind(
            control=Control.UNSTOPPABLE,
            anchor=Anchor.HOST,
            refs=(_CLAIM, _BMC_REF, _OVERRIDE, mentions("spec.references.*")),
            links=_hardware_references,
            check=_check_hardware,
            secret_fields=(
                "spec.userData",
                "spec.vendorData",
                "spec.metadata.instance.userdata",
                "spec.metadata.instance.crypted_root_password",
                "spec.interfaces[].netboot.ipxe.contents",
            ),
            controller_fields=("status.attributes",),
        ),
        # Its controller only polls the BMC.
        BMC_MACHINE: Kind(
            control=Control.INERT,
            refs=(
                Ref("spec.connection.authSecretRef", SECRET),
                Ref(f"{_RPC}.hmac.secrets.*[]", SECRET),
            ),
            secret_fields=(f"{_RPC}.request",),
            controller_fields=("status",),
        ),
        TEMPLATE: Kind(
            control=Control.INERT, root=True, refs=(_MADE_FOR,), secret_fields=("spec.data",)
        ),
        WORKFLOW: Kind(
            control=Control.OWN_PAUSE,
            pause=Pause(("spec", "disabled"), True, needs="status.state"),
            root=True,
            refs=(
                _MADE_FOR,
                joins("spec.hardwareRef", HARDWARE),
                Ref("spec.templateRef", TEMPLATE, optional=True),
            ),
            check=_check_job,
            # The tasks are the Template rendered with the hardware map.
            secret_fields=("spec.hardwareMap", "status.tasks"),
            controller_fields=("status.agentID",),
        ),
        # It gives a new Workflow to any agent that has none.
        RULE_SET: Kind(
            control=Control.UNSTOPPABLE,
            root=True,
            last=True,
            links=_rule_set_template,
            rewrite=_rule_set_renamed,
            secret_fields=("spec.workflow.template.kvs",),
        ),
        JOB: _one_shot(_MADE_FOR, _JOB_MACHINE),
        TASK: _one_shot(),
        MACHINE: Kind(
            refs=_TEMPLATE_REFS,
            links=_hardware_of,
            links_among=_templates_of,
            scopes=lambda machine: [(HARDWARE, x.to.namespace) for x in _hardware_of(machine)],
            check=_check_machine,
            secret_fields=_INLINE_TEMPLATES,
        ),
        GroupKind(INFRASTRUCTURE, "TinkerbellCluster"): Kind(
            refs=_TEMPLATE_REFS, secret_fields=_INLINE_TEMPLATES
        ),
        GroupKind(INFRASTRUCTURE, "TinkerbellMachineTemplate"): Kind(
            control=Control.INERT,
            refs=(Ref("spec.template.spec.templateRef", TEMPLATE, optional=True),),
            secret_fields=tuple(f"spec.template.{field}" for field in _INLINE_TEMPLATES),
        ),
    },
    checks=(
        JOB_IN_FLIGHT,
        HARDWARE_NOT_PROVISIONED,
        HARDWARE_MISSING,
        HARDWARE_UNPAUSED,
        HARDWARE_ELSEWHERE,
        HARDWARE_REFERENCE,
        WORKFLOW_SCHEMA,
    ),
    inspect=_inspect,
)
