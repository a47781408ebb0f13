"""What the tests share: control planes, their history, and the judge of the promises."""
