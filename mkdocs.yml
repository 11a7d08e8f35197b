# The site that `make docs` builds. docs/site/hooks.py adds the home page and the navigation.
site_name: Baton
site_description: A typed functional tensor language for models with loops, trees and unknown shapes
strict: true
exclude_docs: /site/*.py
hooks: [docs/site/hooks.py]
extra_css: [site/style.css]
extra:
  generator: false

validation:
  links:
    anchors: warn
    absolute_links: warn
    unrecognized_links: warn

theme:
  name: material
  font: false # it would come from another host
  favicon: site/icon.svg
  logo: site/icon.svg
  features: [content.code.copy, navigation.footer, navigation.sections, toc.integrate]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default, primary: blue grey }
    - { media: "(prefers-color-scheme: dark)", scheme: slate, primary: blue grey }

plugins:
  - search:
      # So that `scan` finds `@scan(%step)`, and `dense` finds `nn.dense`.
      separator: '[\s\-.,:;()\[\]{}@%=/"`]+'

markdown_extensions:
  - pymdownx.highlight:
      pygments_lang_class: true
  - pymdownx.superfences
  - toc:
      permalink: true
      # The anchors that GitHub makes, so that one link serves both.
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } }
