"""What callers see: a `Spec` goes in, and a `Result`, events and errors come out."""
