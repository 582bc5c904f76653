"""What runs refer to: projects with their settings and tokens, GPU models, benchmarks and commits."""
