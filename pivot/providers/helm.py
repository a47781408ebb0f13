"""The Helm add-on provider (CAAPH).

Its pause annotation only drops an object's own events. An event of the Cluster still wakes both
controllers, and then a release that is deleted under its finalizer is uninstalled.
"""

from collections.abc import Iterator

from pivot.objects import meta, paths
from pivot.objects.keys import GroupKind, Key, Obj, key_of
from pivot.providers.cluster_api import ADDONS, CLUSTER, OWN_PAUSE
from pivot.providers.described import requiring
from pivot.providers.model import Control, Kind, Provider
from pivot.providers.references import Link, Ref, Relation, mentions
from pivot.providers.requirements import Requirement
from pivot.providers.tables import secret

CHART = GroupKind(ADDONS, "HelmChartProxy")
RELEASE = GroupKind(ADDONS, "HelmReleaseProxy")

_CHART_NAME = f"helmreleaseproxy.{ADDONS}/helmchartproxy-name"
_SECRETS = (secret("spec.credentials.secret"), secret("spec.tlsConfig.caSecret"))


def _chart(release: Obj) -> Iterator[Link]:
    if name := meta.labels(release).get(_CHART_NAME):
        chart = Key(*CHART, key_of(release).namespace, name)
        yield Link(chart, Relation.USES, f"the label {_CHART_NAME}")


def _control(release: Obj) -> Control:
    """Until it is installed its Cluster may have no control plane yet. A later sync would give the
    standby's Cluster one, which wakes a paused release there."""
    return Control.OWN_PAUSE if paths.get(release, "status.revision") else Control.UNSTOPPABLE


PROVIDER = Provider(
    name="helm",
    extensible=True,
    kinds={
        CHART: Kind(
            control=Control.OWN_PAUSE,
            pause=OWN_PAUSE,
            root=True,
            delete_acts=True,
            refs=(*_SECRETS, mentions("status.matchingClusters[]")),
            secret_fields=("spec.valuesTemplate",),
            controller_fields=("status",),
            reports_pause=False,
        ),
        RELEASE: Kind(
            control=Control.OWN_PAUSE,
            control_of=_control,
            pause=OWN_PAUSE,
            delete_acts=True,
            # Restoring the Cluster's status would wake a release that was there already.
            refs=(*_SECRETS, Ref("spec.clusterRef", CLUSTER, Relation.JOINS, first=True)),
            links=_chart,
            # One that fails is tried again and again, paused or not.
            check=requiring(Requirement("HelmReleaseReady")),
            secret_fields=("spec.values",),
            reports_pause=False,
        ),
    },
)
