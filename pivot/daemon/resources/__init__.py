"""Jobs as custom resources: PivotJob and PivotRun. docs/resources.md describes them."""
