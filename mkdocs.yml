site_name: polars_scale
theme: readthedocs
nav:
  - Overview: index.md
  - Choosing a transform: transforms.md
  - Missing values and edge cases: edge-cases.md
  - Fitting without leakage: fitting.md
  - Bins: bins.md
  - Categories and targets: categories.md
  - Weights: weights.md
  - Time series and panels: series.md
  - Serving a fit: serving.md
  - SQL: sql.md
  - Large files and Arrow: large-files.md
  - On a cluster: cluster.md
  - Feature selection: selection.md
  - Coming from scikit-learn: scikit-learn.md
  - Converting a scikit-learn fit: from-sklearn.md
  - Charts: charts.md
  - Examples: examples.md
  - Speed and memory: benchmarks.md
  - API reference: reference.md
  - The saved format: format.md
  - Architecture: architecture.md
exclude_docs: |
  __pycache__/
not_in_nav: |
  /examples/essays/README.md
validation:
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_section_style: list
            # A shared parameter is described once, and types are in the signatures.
            docstring_options:
              warn_missing_types: false
              warn_unknown_params: false
            heading_level: 3
            members_order: source
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
