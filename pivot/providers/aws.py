"""The AWS provider (CAPA), with EKS and ROSA."""

from collections.abc import Iterator
from dataclasses import replace

from pivot.objects import paths
from pivot.objects.findings import Finding
from pivot.objects.keys import SECRET, GroupKind, Obj, key_of
from pivot.providers import cluster_api_contract as contract
from pivot.providers.cluster_api import BOOTSTRAP, CLUSTER, CONTROL_PLANE, INFRASTRUCTURE, OWN_PAUSE
from pivot.providers.described import NO_SAFE_MOVE
from pivot.providers.model import Fleet, Kind, Provider
from pivot.providers.references import Ref, joins
from pivot.providers.tables import BOOTSTRAP_DATA, UNSTOPPABLE, by_contract, secret, with_template

NETWORK = GroupKind(INFRASTRUCTURE, "ROSANetwork")
ROLES = GroupKind(INFRASTRUCTURE, "ROSARoleConfig")

_IDENTITY = Ref("spec.identityRef", GroupKind(INFRASTRUCTURE, "AWSClusterControllerIdentity"))
_CREDENTIALS = secret("spec.credentialsSecretRef")
# Their controllers work the status out again from what AWS has under the names in the spec.
_UNSTOPPABLE = replace(UNSTOPPABLE, controller_fields=("status",))


def _check_roles(config: Obj, _: Fleet) -> Iterator[Finding]:
    if paths.get(config, "spec.oidcProviderType") != "Unmanaged":
        yield NO_SAFE_MOVE.on(
            key_of(config),
            "Only its status names its OIDC configuration, and nothing pauses it. The target would "
            "create a second configuration before the status is restored.",
            remedy="Use --patch to set its spec.oidcProviderType to Unmanaged, and its "
            "spec.operatorRoleConfig.oidcID to the value of status.oidcID.",
        )


def _bootstrap(name: str) -> dict[GroupKind, Kind]:
    return with_template(
        GroupKind(BOOTSTRAP, name),
        secret("spec.files[].contentFrom.secret"),
        secret("spec.users[].passwdFrom.secret"),
        BOOTSTRAP_DATA,
        secret_fields=(
            "spec.files[].content",
            "spec.preBootstrapCommands",
            "spec.postBootstrapCommands",
            "spec.boostrapCommandOverride",
            "spec.dockerConfigJson",
            "spec.preNodeadmCommands",
        ),
    )


PROVIDER = Provider(
    name="aws",
    extensible=True,
    kinds={
        **by_contract(
            INFRASTRUCTURE,
            *("AWSMachine", "AWSMachineTemplate", "AWSMachinePool", "AWSManagedMachinePool"),
            *("AWSManagedCluster", "AWSManagedClusterTemplate", "ROSACluster", "ROSAMachinePool"),
        ),
        **with_template(GroupKind(INFRASTRUCTURE, "AWSCluster"), _IDENTITY),
        **with_template(GroupKind(CONTROL_PLANE, "AWSManagedControlPlane"), _IDENTITY),
        **_bootstrap("EKSConfig"),
        **_bootstrap("NodeadmConfig"),
        GroupKind(INFRASTRUCTURE, "AWSClusterControllerIdentity"): contract.IDENTITY,
        GroupKind(INFRASTRUCTURE, "AWSClusterRoleIdentity"): contract.IDENTITY,
        GroupKind(INFRASTRUCTURE, "AWSClusterStaticIdentity"): replace(
            contract.IDENTITY,
            refs=(Ref("spec.secretRef", SECRET, shared=True, namespace="capa-system"),),
        ),
        # The annotation drops its own events, but those of its control plane still wake it.
        GroupKind(INFRASTRUCTURE, "AWSFargateProfile"): replace(
            _UNSTOPPABLE, pause=OWN_PAUSE, refs=(joins("spec.clusterName", CLUSTER),)
        ),
        GroupKind(CONTROL_PLANE, "ROSAControlPlane"): replace(
            contract.OBJECT,
            refs=(
                _IDENTITY,
                _CREDENTIALS,
                secret("spec.externalAuthProviders[].oidcClients[].clientSecret"),
                Ref("spec.rosaNetworkRef", NETWORK),
                Ref("spec.rosaRoleConfigRef", ROLES),
            ),
        ),
        NETWORK: replace(_UNSTOPPABLE, refs=(_IDENTITY,)),
        ROLES: replace(_UNSTOPPABLE, refs=(_IDENTITY, _CREDENTIALS), check=_check_roles),
    },
)
