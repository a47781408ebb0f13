"""The RKE2 bootstrap and control plane providers. They own none of what their specs name."""

from pivot.objects.keys import GroupKind
from pivot.providers.cluster_api import BOOTSTRAP, CONTROL_PLANE
from pivot.providers.model import Provider
from pivot.providers.references import Ref
from pivot.providers.tables import BOOTSTRAP_DATA, config_map, secret, with_template

_AGENT = (
    secret("spec.files[].contentFrom.secret"),
    secret("spec.privateRegistriesConfig.configs.*.authSecret"),
    secret("spec.privateRegistriesConfig.configs.*.tls.tlsConfigSecret"),
    config_map("spec.files[].contentFrom.configMap"),
    config_map("spec.agentConfig.imageCredentialProviderConfigMap"),
    config_map("spec.agentConfig.resolvConf"),
)
_SERVER = (
    secret("spec.serverConfig.auditPolicySecret"),
    secret("spec.serverConfig.externalDatastoreSecret"),
    secret("spec.serverConfig.secretsEncryption.encryptionKeySecret"),
    secret("spec.serverConfig.etcd.backupConfig.s3.s3CredentialSecret"),
    secret("spec.serverConfig.etcd.backupConfig.s3.endpointCAsecret"),
    config_map("spec.serverConfig.cloudProviderConfigMap"),
    config_map("spec.manifestsConfigMapReference"),
    Ref("spec.machineTemplate.spec.infrastructureRef"),
    # As v1beta1 has it.
    Ref("spec.machineTemplate.infrastructureRef"),
    Ref("spec.infrastructureRef"),
)
_INLINE = (
    "spec.files[].content",
    "spec.preRKE2Commands",
    "spec.postRKE2Commands",
    "spec.agentConfig.additionalUserData",
)

PROVIDER = Provider(
    name="rke2",
    extensible=True,
    kinds={
        **with_template(
            GroupKind(BOOTSTRAP, "RKE2Config"), *_AGENT, BOOTSTRAP_DATA, secret_fields=_INLINE
        ),
        **with_template(
            GroupKind(CONTROL_PLANE, "RKE2ControlPlane"), *_AGENT, *_SERVER, secret_fields=_INLINE
        ),
    },
)
