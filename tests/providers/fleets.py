"""One small fleet for each provider that is only a table, valid under that provider's own CRDs.

Each says what a move of its namespace must keep on the source and leave alone. The rest moves.
"""

from dataclasses import dataclass, field

from pivot.sandbox.parts import build, conditions, local, owner, secret
from pivot.sandbox.workloads import Workload

INFRA = "infrastructure.cluster.x-k8s.io"
ADDONS = "addons.cluster.x-k8s.io/v1alpha1"
IPAM = "ipam.cluster.x-k8s.io/v1alpha2"
ORC = "openstack.k-orc.cloud/v1alpha1"
METAL = "metal.sidero.dev/v1alpha2"
CONTROL_PLANE = "controlplane.cluster.x-k8s.io"
BOOTSTRAP = "bootstrap.cluster.x-k8s.io"
TURTLES_FINALIZER = "capicluster.turtles.cattle.io"

PROVISIONED = {"initialization": {"provisioned": True}}
INITIALIZED = {"initialization": {"controlPlaneInitialized": True}}
READY = {"ready": True}


@dataclass
class Fleet:
    # The folders of its CRDs.
    folders: tuple
    objects: list
    copied: list = field(default_factory=list)
    stays: list = field(default_factory=list)
    # The kinds that have the pause annotation, and those that nothing stops.
    annotated: tuple = ()
    unstoppable: tuple = ()
    warnings: set = field(default_factory=set)

    @property
    def everything(self):
        return [*self.objects, *self.copied, *self.stays]

    def one(self, kind, name=None):
        return next(
            body
            for body in self.everything
            if body["kind"] == kind and name in (None, body["metadata"]["name"])
        )


def make(api_version, kind, namespace, name, status=None, /, **spec):
    finalizers = [] if "Template" in kind else [f"cluster.x-k8s.io/{kind.lower()}"]
    body = build(api_version, kind, namespace, name, finalizers=finalizers) | {"spec": spec}
    return body | ({"status": dict(status)} if status else {})


def credentials(namespace, name, *owners):
    return secret(namespace, name, {"key": "value"}, [owner(each) for each in owners])


def settings(namespace, name):
    return build("v1", "ConfigMap", namespace, name) | {"data": {"key": "value"}}


def plain(namespace, name="c"):
    """For providers that bring no infrastructure of their own."""
    return Workload(make(f"{INFRA}/v1beta2", "SandboxCluster", namespace, name, PROVISIONED))


def run_by(workload, control_plane):
    workload.adopt(control_plane, workload.cluster)
    name = control_plane["metadata"]["name"]
    at = local(control_plane["apiVersion"], control_plane["kind"], name)
    workload.cluster["spec"]["controlPlaneRef"] = at


def helm(ns, names=("c",)):
    chart_spec = {
        "chartName": "cni",
        "repoURL": "oci://127.0.0.1/charts",
        "credentials": {"key": "key", "secret": {"name": "registry", "namespace": ns}},
    }
    chart = make(ADDONS, "HelmChartProxy", ns, "cni", clusterSelector={}, **chart_spec)
    objects = [chart]
    for name in names:
        workload = plain(ns, name)
        status = {"revision": 1, "conditions": conditions("HelmReleaseReady")}
        cluster = owner(workload.cluster) | {"namespace": ns}
        release = make(
            ADDONS, "HelmReleaseProxy", ns, f"cni-{name}", status, clusterRef=cluster, **chart_spec
        )
        labels = workload.adopt(release, chart)["metadata"]["labels"]
        labels["helmreleaseproxy.addons.cluster.x-k8s.io/helmchartproxy-name"] = "cni"
        objects += workload.objects
    kinds = ("HelmChartProxy", "HelmReleaseProxy")
    return Fleet(("caaph",), objects, [credentials(ns, "registry")], annotated=kinds)


def openstack(ns):
    new, old = f"{INFRA}/v1beta2", f"{INFRA}/v1alpha1"
    own = {"cloudName": "a", "name": "clouds"}
    everyones = {"cloudName": "a", "name": ns, "type": "ClusterIdentity"}
    workload = Workload(make(new, "OpenStackCluster", ns, "c", PROVISIONED, identityRef=own))
    pool = make(
        old, "OpenStackFloatingIPPool", ns, "public", identityRef=own, reclaimPolicy="Delete"
    )
    pool["status"] = {"availableIPs": ["127.0.1.9"]}
    spec = {
        "identityRef": everyones,
        "image": {"imageRef": {"name": "node"}},
        "floatingIPPoolRef": local(old, pool["kind"], "public"),
        "sshKeyName": "key",
    }
    machine = make(
        new, "OpenStackMachine", ns, "m", PROVISIONED, flavor={"filter": {"name": "s"}}, **spec
    )
    workload.add_machine(machine)
    spec |= {"flavor": "s", "ports": [], "userDataRef": {"name": "m"}}
    server = make(old, "OpenStackServer", ns, "m", READY | {"instanceID": "i-1"}, **spec)
    workload.add_address(workload.adopt(server, machine), pool, "127.0.1.8")
    # Unlike other pools, this one does not own its addresses.
    del workload.objects[-1]["metadata"]["ownerReferences"][1]
    orc = {"cloudCredentialsRef": {"cloudName": "a", "secretName": "orc"}}
    content = {"diskFormat": "raw", "download": {"url": "http://127.0.0.1/node.img"}}
    image = make(ORC, "Image", ns, "node", {"id": "i-2"}, resource={"content": content}, **orc)
    at = {"name": ns, "namespace": f"{ns}-more"}
    return Fleet(
        ("capo", "orc"),
        [*workload.objects, pool, image],
        [
            credentials(ns, "clouds"),
            credentials(ns, "orc"),
            make(old, "OpenStackClusterIdentity", "", ns, secretRef=at),
            credentials(f"{ns}-more", ns),
        ],
        [make(ORC, "Network", ns, "other", {"id": "i-3"}, resource={}, **orc)],
        unstoppable=("OpenStackFloatingIPPool", "Image"),
    )


def vsphere(ns):
    api = f"{INFRA}/v1beta2"

    def zone(name, server, label):
        body = make(api, "VSphereDeploymentZone", "", name, READY, server=server, failureDomain=ns)
        body["metadata"]["labels"] = {"site": label}
        return body

    identity = make(api, "VSphereClusterIdentity", "", ns, READY, secretName=ns)
    spec = {
        "server": "127.0.0.1",
        "identityRef": {"kind": identity["kind"], "name": ns},
        "failureDomainSelector": {"matchLabels": {"site": ns}},
    }
    workload = Workload(make(api, "VSphereCluster", ns, "c", PROVISIONED, **spec))
    clone = {"template": "node", "network": {"devices": [{"networkName": "a"}]}}
    machine = make(api, "VSphereMachine", ns, "m", PROVISIONED, **clone)
    workload.add_machine(machine)
    clone |= {"biosUUID": "4210-1", "bootstrapRef": {"name": "m"}}
    workload.adopt(make(api, "VSphereVM", ns, "m", READY, **clone), machine)
    tag = {"name": "a", "tagCategory": "a", "type": "Datacenter"}
    domain = make(
        api, "VSphereFailureDomain", "", ns, region=tag, zone=tag, topology={"datacenter": "a"}
    )
    return Fleet(
        ("capv",),
        workload.objects,
        [identity, credentials("capv-system", ns), zone(ns, "127.0.0.1", ns), domain],
        [zone(f"{ns}-label", "127.0.0.1", "other"), zone(f"{ns}-server", "127.0.0.2", ns)],
        annotated=("VSphereClusterIdentity", "VSphereDeploymentZone"),
    )


def aws(ns):
    api = f"{INFRA}/v1beta2"
    static = make(api, "AWSClusterStaticIdentity", "", ns, secretRef=ns)
    source = {"kind": static["kind"], "name": ns}
    role = make(api, "AWSClusterRoleIdentity", "", ns, roleARN="arn", sourceIdentityRef=source)
    identity = {"kind": role["kind"], "name": ns}
    workload = Workload(make(api, "AWSCluster", ns, "c", READY, identityRef=identity))
    workload.add_machine(make(api, "AWSMachine", ns, "m", READY, instanceType="m5.large"))
    profile = make(api, "AWSFargateProfile", ns, "pods", READY, clusterName="c")
    return Fleet(
        ("capa",),
        [*workload.objects, profile],
        [role, static, credentials("capa-system", ns)],
        annotated=("AWSFargateProfile",),
        unstoppable=("AWSFargateProfile",),
    )


def gcp(ns):
    api, at = f"{INFRA}/v1beta1", {"name": "account", "namespace": f"{ns}-more"}
    infra = make(api, "GCPCluster", ns, "c", READY, project="p", region="r", credentialsRef=at)
    workload = Workload(infra)
    workload.add_machine(make(api, "GCPMachine", ns, "m", READY, instanceType="n1"))
    return Fleet(("capg",), workload.objects, [credentials(f"{ns}-more", "account")])


def hetzner(ns):
    api = f"{INFRA}/v1beta1"
    token = {"name": "hetzner", "key": {"hcloudToken": "key"}}
    spec = {"controlPlaneRegions": ["fsn1"], "hetznerSecretRef": token, "sshKeys": {}}
    infra = make(api, "HetznerCluster", ns, "c", READY, **spec)
    workload = Workload(infra)
    keys = {"name": "key", "privateKey": "key", "publicKey": "key"}
    ssh = {"secretRef": {"name": "ssh", "key": keys}}
    disks = [{"fileSystem": "ext4", "mount": "/", "size": "all"}]
    install = {"image": {"path": "/node.tgz"}, "partitions": disks}
    machine = make(
        api, "HetznerBareMetalMachine", ns, "m", READY, installImage=install, sshSpec=ssh
    )
    machine["metadata"]["annotations"] = {f"{INFRA}/HetznerBareMetalHost": f"{ns}/used"}
    workload.add_machine(machine)
    state = {
        "provisioningState": "provisioned",
        "hetznerClusterRef": "c",
        "errorCount": 0,
        "sshSpec": ssh,
        "sshStatus": {"currentOS": {"credentials": {"name": "ssh", "namespace": ns}}},
    }
    consumer = owner(machine) | {"namespace": ns}
    used = make(
        api, "HetznerBareMetalHost", ns, "used", serverID=1, consumerRef=consumer, status=state
    )
    workload.adopt(used, machine)
    spare = make(api, "HetznerBareMetalHost", ns, "spare", serverID=2)
    return Fleet(
        ("caph",),
        [*workload.objects, spare, credentials(ns, "hetzner", infra)],
        [credentials(ns, "ssh")],
        unstoppable=("HetznerBareMetalHost",),
    )


def pool_of(kind, namespace, name):
    spec = {"addresses": ["127.0.1.0/24"], "prefix": 24}
    counts = {"ipAddresses": {"total": 254, "used": 1, "free": 253, "outOfRange": 0}}
    return make(IPAM, kind, namespace, name, counts, **spec)


def proxmox(ns):
    api = f"{INFRA}/v1alpha2"
    spec = {
        "dnsServers": ["127.0.0.53"],
        "ipv4Config": {"addresses": ["127.0.1.0/24"], "prefix": 24, "gateway": "127.0.1.1"},
        "credentialsRef": {"name": "proxmox"},
    }
    infra = make(api, "ProxmoxCluster", ns, "c", PROVISIONED, **spec)
    workload, storage = Workload(infra), pool_of("InClusterIPPool", ns, "storage")
    device = {"name": "net0", "ipPoolRef": [local(IPAM, storage["kind"], "storage")]}
    spec = {"network": {"networkDevices": [device]}, "sourceNode": "a", "templateID": 100}
    machine = make(api, "ProxmoxMachine", ns, "m", PROVISIONED, **spec)
    workload.add_machine(machine)
    own = workload.adopt(pool_of("InClusterIPPool", ns, "c-v4"), infra)
    workload.add_address(machine, own, "127.0.1.8")
    return Fleet(
        ("proxmox", "ipam-in-cluster"),
        [*workload.objects, storage, credentials(ns, "proxmox", infra)],
        annotated=("InClusterIPPool",),
    )


def rke2(ns):
    def at(name):
        return {"name": name, "namespace": ns}

    workload = plain(ns)
    template = make(f"{INFRA}/v1beta2", "SandboxMachineTemplate", ns, "nodes", zone="a")
    spec = {
        "version": "v1.34.1+rke2r1",
        "rolloutStrategy": {"type": "RollingUpdate"},
        "machineTemplate": {"spec": {"infrastructureRef": local(INFRA, template["kind"], "nodes")}},
        "agentConfig": {"resolvConf": at("resolv")},
        "privateRegistriesConfig": {"configs": {"127.0.0.1:5000": {"authSecret": at("registry")}}},
        "serverConfig": {"auditPolicySecret": at("audit")},
        "manifestsConfigMapReference": at("manifests"),
    }
    run_by(
        workload, make(f"{CONTROL_PLANE}/v1beta2", "RKE2ControlPlane", ns, "c", INITIALIZED, **spec)
    )
    workers = {"spec": {"agentConfig": {"resolvConf": at("workers")}}}
    config = make(f"{BOOTSTRAP}/v1beta2", "RKE2ConfigTemplate", ns, "workers", template=workers)
    workload.adopt(config, workload.cluster)
    return Fleet(
        ("rke2",),
        [*workload.objects, template, credentials(ns, "c-token", workload.cluster)],
        [credentials(ns, name) for name in ("registry", "audit")]
        + [settings(ns, name) for name in ("resolv", "manifests", "workers")],
    )


def ipam(ns):
    workload = plain(ns)
    pools = [pool_of("GlobalInClusterIPPool", "", ns), pool_of("InClusterIPPool", ns, "local")]
    for number, pool in enumerate(pools):
        machine = make(f"{INFRA}/v1beta2", "SandboxMachine", ns, f"m-{number}", PROVISIONED)
        workload.add_machine(machine)
        workload.add_address(machine, pool, f"127.0.1.{number + 1}")
    return Fleet(
        ("ipam-in-cluster",),
        [*workload.objects, *pools, pool_of("InClusterIPPool", ns, "unused")],
        stays=[pool_of("GlobalInClusterIPPool", "", f"{ns}-unused")],
        annotated=("GlobalInClusterIPPool", "InClusterIPPool"),
    )


def k0smotron(ns):
    api = f"{INFRA}/v1beta2"
    workload = Workload(make(api, "RemoteCluster", ns, "c", PROVISIONED))
    template = make(api, "RemoteMachineTemplate", ns, "nodes", template={"spec": {"pool": "a"}})
    file = {"path": "/a", "contentFrom": {"configMapRef": {"name": "files", "key": "key"}}}
    spec = {
        "k0sConfigSpec": {"files": [file]},
        "machineTemplate": {"infrastructureRef": owner(template)},
    }
    run_by(
        workload, make(f"{CONTROL_PLANE}/v1beta2", "K0sControlPlane", ns, "c", INITIALIZED, **spec)
    )
    workload.add_machine(make(api, "RemoteMachine", ns, "m", PROVISIONED, pool="a"))

    def pooled(name, status=None):
        machine = {"address": "127.0.1.1", "sshKeyRef": {"name": "ssh"}}
        return make(api, "PooledRemoteMachine", ns, name, status, pool="a", machine=machine)

    reserved = {"reserved": True, "machineRef": {"name": "m", "namespace": ns}}
    return Fleet(
        ("k0smotron",),
        [*workload.objects, template, pooled("used", reserved), pooled("spare")],
        [credentials(ns, "ssh"), settings(ns, "files")],
        unstoppable=("PooledRemoteMachine",),
    )


def sidero(ns):
    api = f"{INFRA}/v1alpha3"
    workload = Workload(make(api, "MetalCluster", ns, "c", READY))
    refs = {"serverRef": {"kind": "Server", "name": ns}, "serverClassRef": {"name": ns}}
    machine = make(api, "MetalMachine", ns, "m", READY, **refs)
    workload.add_machine(machine)
    password = {"secretKeyRef": {"namespace": f"{ns}-more", "name": "bmc", "key": "key"}}
    bmc = {"endpoint": "127.0.0.1", "passFrom": password}
    server = make(METAL, "Server", "", ns, {"inUse": True}, accepted=True, bmc=bmc)
    binding = make(api, "ServerBinding", "", ns, metalMachineRef=owner(machine) | {"namespace": ns})
    return Fleet(
        (),
        [*workload.objects, server, binding, credentials(f"{ns}-more", "bmc", server)],
        [
            make(METAL, "ServerClass", "", ns, environmentRef={"name": ns}),
            make(METAL, "Environment", "", ns, kernel={"url": "http://127.0.0.1/vmlinuz"}),
        ],
        [make(METAL, "Server", "", f"{ns}-spare", {"isClean": True}, accepted=True)],
        unstoppable=("MetalMachine", "Server", "ServerBinding"),
    )


def turtles(ns):
    workload = plain(ns)
    workload.cluster["metadata"]["finalizers"].append(TURTLES_FINALIZER)
    return Fleet((), workload.objects, warnings={("rancher-imports-again", "Cluster/c")})


def kamaji(ns):
    workload = plain(ns, "hosted")
    status = INITIALIZED | READY | {"externalManagedControlPlane": True, "version": "v1.34.1"}
    api = f"{CONTROL_PLANE}/v1alpha2"
    control_plane = make(api, "KamajiControlPlane", ns, "hosted", status, version="v1.34.1")
    run_by(workload, control_plane)
    spec = {
        "controlPlane": {"service": {"serviceType": "ClusterIP"}},
        "kubernetes": {"kubelet": {}, "version": "v1.34.1"},
        "networkProfile": {"address": "127.0.0.1"},
    }
    tenant = make("kamaji.clastix.io/v1alpha1", "TenantControlPlane", ns, "hosted", **spec)
    workload.adopt(tenant, control_plane)
    return Fleet(("kamaji", "kamaji-control-plane"), plain(ns).objects, stays=workload.objects)


def hosted_k0s(ns):
    workload, api = plain(ns, "hosted"), f"{CONTROL_PLANE}/v1beta2"
    control_plane = make(api, "K0smotronControlPlane", ns, "hosted", INITIALIZED)
    run_by(workload, control_plane)
    workload.adopt(make("k0smotron.io/v1beta2", "Cluster", ns, "pods"), control_plane)
    return Fleet(("k0smotron",), plain(ns).objects, stays=workload.objects)


MOVABLE = (
    *(helm, openstack, vsphere, aws, gcp, hetzner, proxmox),
    *(rke2, ipam, k0smotron, sidero, turtles),
)
# Each has a Cluster that can move, and one that must stay for the sake of these objects.
HOSTED = {
    kamaji: {"KamajiControlPlane/hosted", "TenantControlPlane/hosted"},
    hosted_k0s: {"K0smotronControlPlane/hosted", "Cluster/pods"},
}
