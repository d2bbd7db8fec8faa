site_name: Pellucid
theme:
  font: false # The pages then load nothing from elsewhere.
  features: [navigation.tabs, navigation.sections, navigation.footer, content.code.copy, search.highlight]
exclude_docs: "*.py"
use_directory_urls: false
validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - pymdownx.snippets:
      check_paths: true
  - toc:
      permalink: true
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [docs/griffe_runtime.py]
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            filters: ["!^_"]
            docstring_options: { warnings: false }
nav:
  - Tutorials:
      - index.md
      - install.md
      - reason-codes.md
      - advice-tutorial.md
      - photo-tutorial.md
      - text-tutorial.md
      - forecast-tutorial.md
      - wine-study.md
      - shortcut-tutorial.md
      - plugins.md
      - coming-from.md
  - Methods:
      - choosing.md
      - The whole model: [global.md, ale.md, partial-dependence.md, pd-variance.md, permutation-importance.md]
      - Images and hidden biases: [concepts.md, dive-audit.md, dive.md, progressive-exaggeration.md, dive-paper.md]
      - Attributions and examples: [shap.md, tree-shap.md, kernel-shap.md, integrated-gradients.md, grad-cam.md, similarity.md]
      - What is enough: [anchors.md, anchor-tabular.md, anchor-text.md, anchor-image.md, pertinent-positive.md]
      - What would change it:
          [counterfactuals.md, recourse.md, counterfactual.md, cem.md, counterfactual-proto.md, counterfactual-rl.md]
  - Reference:
      - models.md
      - results.md
      - report.md
      - scaling.md
      - gpu.md
      - glossary.md
      - api.md
      - api-methods.md
      - api-plugins.md
      - benchmarks.md
