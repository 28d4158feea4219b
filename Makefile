# Suits GNU make 3.81 (macOS) and later. `make` alone lists the targets; apps/conselhos/database.md has the details.

CONSELHOS := node dist/conselhos.cjs
PG2DELTA := node dist/pg2delta.cjs
INSTALLED := node_modules/.package-lock.json
BUILT := dist/pg2delta.cjs dist/conselhos.cjs

# What the user types is text: make must not expand a $ in it, and recipes read it only from the environment.
define as_text
override $(1) := $$(value $(1))
$(if $(value $(1)),export,unexport) $(1)
endef
CHOICES := CONSELHO SEM ANO ORIGEM BUSCA TODOS VERSAO REVISOR NOVO NOMES
$(foreach name,$(CHOICES) ANO_INICIO ANO_FIM MES DATA ZIP FILE ENCODING YES ARGS CHAOS_RUNS PG_BIN CONSELHOS_DATABASE_URL,$(eval $(call as_text,$(name))))
MAKEOVERRIDES :=

# zsh, unlike bash, leaves the ~ in ZIP=~/file as it is.
expand_tilde = case $$$(1) in "~/"*) $(1)=$$HOME$${$(1)\#?} ;; esac
# YES=0 and YES=no are not consent.
if_yes = $(if $(filter 1 y yes true sim,$($(1))),$(2))
CONSENT = $(call if_yes,YES,--yes)
FILTERS = $${CONSELHO:+"--council=$$CONSELHO"} $${ANO:+"--year=$$ANO"} $${ORIGEM:+"--origin=$$ORIGEM"}

MAKEFLAGS += --no-builtin-rules
.SILENT:
.NOTPARALLEL:
.DELETE_ON_ERROR:
.PHONY: help cdc demo demo-clear lake cdc-status cdc-drop plan verify cdc-chaos ingest-mensal persist classificar \
	report deposito psql down backup restore reset build test lint chaos bench airflow-test spark-test

help:
	awk -F ':.*## ' '/^##@ / { printf "%s%s\n", gap, substr($$0, 5); gap = "\n" } /^[a-z-]+:.*## / { printf "  make %-14s %s\n", $$1, $$2 }' Makefile

##@ The lake

cdc: $(BUILT) ## Set up whatever is missing, and carry the database's changes into the lake
	$(CONSELHOS) setup --demo
	$(PG2DELTA) sync

demo: $(BUILT) ## Reclassify one synthetic act, and show its row in the lake before and after
	$(CONSELHOS) setup --demo
	$(CONSELHOS) demo

demo-clear: $(BUILT) ## Remove the synthetic acts, and only them
	$(CONSELHOS) demo-clear

lake: $(BUILT) ## Compare the whole lake with the database again [ANO_INICIO=2003 ANO_FIM=2005]
	years=$$(sh scripts/year-range.sh) && $(CONSELHOS) setup --demo && \
	$(PG2DELTA) sync --full $${years:+--table atos --where "$$years"}

cdc-status: $(BUILT) ## Show retained and pending WAL, and freshness; fails on an alert
	$(CONSELHOS) start --quiet
	$(PG2DELTA) status

cdc-drop: $(BUILT) ## Drop the replication slot; the lake stays
	$(CONSELHOS) start --quiet
	$(PG2DELTA) drop --yes

plan: $(BUILT) ## Show what a sync would do
	$(CONSELHOS) start --quiet
	$(PG2DELTA) plan

verify: $(BUILT) ## Compare the lake's values with the database, and run the checks
	$(CONSELHOS) start --quiet
	$(PG2DELTA) verify

cdc-chaos: $(BUILT) ## Kill a sync half way, and watch the next one recover
	node scripts/cdc-chaos.mjs

##@ Real acts

ingest-mensal: $(BUILT) ## Download and persist the gazette's months: MES=2026-08 or MES=2026-01..2026-08
	[ -n "$$MES" ] || { echo "error: name the month: make ingest-mensal MES=2026-08" >&2; exit 2; }
	$(CONSELHOS) setup
	$(CONSELHOS) ingest -- "$$MES"

persist: $(BUILT) ## Persist INLABS files saved from a browser [DATA=2026-02-25 or ZIP=path]
	$(CONSELHOS) setup
	$(call expand_tilde,ZIP); $(CONSELHOS) persist $${DATA:+"--date=$$DATA"} $${ENCODING:+"--encoding=$$ENCODING"} $${ZIP:+-- "$$ZIP"}

classificar: $(BUILT) ## Write an xlsx of acts to classify [CONSELHO= ANO= ORIGEM= BUSCA= TODOS=1]; record it with FILE=path [REVISOR=name ENCODING=]
	$(call expand_tilde,FILE); $(CONSELHOS) worksheet $(FILTERS) $${BUSCA:+"--search=$$BUSCA"} $(call if_yes,TODOS,--all) \
	$${REVISOR:+"--reviewer=$$REVISOR"} $(call if_yes,NOVO,--new-reviewer) $${ENCODING:+"--encoding=$$ENCODING"} $${FILE:+-- "$$FILE"}

report: $(BUILT) ## Count the lake's acts, and write an xlsx, a page and a CSV [CONSELHO= SEM= ANO=2003-2010 ORIGEM= VERSAO=]
	$(CONSELHOS) report $(FILTERS) $${SEM:+"--exclude=$$SEM"} $${VERSAO:+"--lake-version=$$VERSAO"}

deposito: $(BUILT) ## Write a folder to publish, with the report's data and a codebook [as report; NOMES=1 names the reviewers]
	$(CONSELHOS) deposit $(FILTERS) $${SEM:+"--exclude=$$SEM"} $${VERSAO:+"--lake-version=$$VERSAO"} $(call if_yes,NOMES,--reviewers)

##@ The database

psql: $(BUILT) ## Open psql on it
	$(CONSELHOS) psql

down: $(BUILT) ## Stop it; the data stays
	$(CONSELHOS) stop

backup: $(BUILT) ## Dump it into data/backups/
	$(CONSELHOS) backup

restore: $(BUILT) ## Replace it with the newest backup, after asking [FILE=path YES=1]
	$(call expand_tilde,FILE); $(CONSELHOS) restore $(CONSENT) $${FILE:+-- "$$FILE"}

reset: $(BUILT) ## Start over, after asking and backing up; bronze stays [YES=1]
	$(CONSELHOS) reset $(CONSENT)

##@ Development

build: $(BUILT) ## Install the dependencies and build dist/

test: $(INSTALLED) ## Run the tests, on a throw-away Postgres
	SKIP_LONG_FILES=1 npx vitest run

lint: $(INSTALLED) ## Run the linter and the type checker
	npm run --silent lint
	npm run --silent typecheck

chaos: $(INSTALLED) ## Run every test: the long ones too, the sweeps in full, and the models at length [CHAOS_RUNS=500]
	FULL_SWEEPS=1 CHAOS_RUNS=$${CHAOS_RUNS:-500} npx vitest run

bench: $(BUILT) ## Run the benchmark [ARGS="..."]
	set -f; node bench/run.mjs $$ARGS

airflow-test: $(BUILT) ## Run the example DAG under Airflow
	bash examples/airflow/test.sh

spark-test: $(INSTALLED) ## Read our files with Spark, from conda-forge
	bash .ci/run spark

$(INSTALLED): package-lock.json
	sh scripts/install.sh
	touch $@

# Folders are listed too, so that deleting a source file rebuilds.
$(BUILT): $(INSTALLED) package.json scripts/build.mjs scripts/notices.mjs scripts/launcher.cjs $(shell find src apps/*/src -type d -o -name '*.ts' ! -name '* *' ! -name '.*')
	echo "Building" >&2
	npm run --silent build
