"""Jobs as custom resources: PivotJob and PivotRun."""
