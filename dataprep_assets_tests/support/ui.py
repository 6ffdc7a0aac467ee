"""Asks a running webserver what its pages ask it, and clicks what their buttons click."""

import json
import urllib.request

from dataprep_assets_tests.support.project import wait_for

_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))
_ENTRIES = """metadataEntries {label
    ... on TextMetadataEntry {text} ... on IntMetadataEntry {intValue} ... on UrlMetadataEntry {url}
    ... on FloatMetadataEntry {floatValue} ... on TableMetadataEntry {table {records}}}"""
_PLACE = {"repositoryLocationName": "dataprep", "repositoryName": "__repository__"}


def fetch(url, **headers):
    with _OPENER.open(urllib.request.Request(url, headers=headers), timeout=60) as response:
        return response.read()


def _values(entries):
    values = {entry.pop("label"): next(iter(entry.values()), None) for entry in entries}
    return {
        label: list(map(json.loads, value["records"])) if isinstance(value, dict) else value
        for label, value in values.items()
    }


def _key(name):
    return {"path": name.split("/")}


class Ui:
    def __init__(self, url):
        self.url = url

    def ask(self, query, **variables):
        body = json.dumps({"query": query, "variables": variables}).encode()
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(f"{self.url}/graphql", body, headers)
        with _OPENER.open(request, timeout=120) as response:
            answer = json.load(response)
        assert "errors" not in answer, answer
        (value,) = answer["data"].values()
        return value

    def node(self, name, fields):
        query = "query($k: AssetKeyInput!) {assetNodeOrError(assetKey: $k) {... on AssetNode {%s}}}"
        return self.ask(query % fields, k=_key(name))

    def latest(self, name):
        query = """query($k: AssetKeyInput!) {assetsLatestInfo(assetKeys: [$k]) {
            inProgressRunIds latestRun {id status} latestMaterialization {runId}}}"""
        return self.ask(query, k=_key(name))[0]

    def overview(self, name):
        found = self.node(name, f"assetMaterializations(limit: 1) {{{_ENTRIES}}}")
        return {
            label: value
            for event in found["assetMaterializations"]
            for label, value in _values(event["metadataEntries"]).items()
        }

    def checks(self, name):
        """Each check's result (passed, warns, fails, or else its state) and its metadata."""
        fields = f"""assetChecksOrError {{... on AssetChecks {{checks {{name blocking
            executionForLatestMaterialization {{status evaluation {{severity {_ENTRIES}}}}}}}}}}}"""
        found = {}
        for check in self.node(name, fields)["assetChecksOrError"]["checks"]:
            assert check["blocking"]
            latest = check["executionForLatestMaterialization"] or {"status": None}
            evaluation = latest.get("evaluation") or {"metadataEntries": []}
            failure = "warns" if evaluation.get("severity") == "WARN" else "fails"
            result = {"SUCCEEDED": "passed", "FAILED": failure}.get(
                latest["status"], latest["status"]
            )
            found[check["name"]] = (result, _values(evaluation["metadataEntries"]))
        return found

    def flaws(self, name):
        """Everything on an asset's pages that is not green."""
        found = [
            f"{check} {got}" for check, (got, _) in self.checks(name).items() if got != "passed"
        ]
        latest = self.latest(name)
        run, event = latest["latestRun"], latest["latestMaterialization"] or {"runId": None}
        if run and run["status"] != "SUCCESS" and run["id"] != event["runId"]:
            found.append(f"latest run {run['status']}")
        node = self.node(name, "staleStatus partitionKeys partitionStats {numMaterialized}")
        found += [node["staleStatus"]] if node["staleStatus"] != "FRESH" else []
        if (stats := node["partitionStats"]) and stats["numMaterialized"] != len(
            node["partitionKeys"]
        ):
            found.append("partitions missing or failed")
        for partition in node["partitionKeys"]:
            quoted = json.dumps(partition)
            page = self.node(
                name,
                f"""latestRunForPartition(partition: {quoted}) {{id status}}
                assetMaterializations(partitions: [{quoted}], limit: 1) {{runId}}""",
            )
            run, runs = page["latestRunForPartition"], page["assetMaterializations"]
            if run and run["status"] != "SUCCESS" and [{"runId": run["id"]}] != runs:
                found.append(f"banner on {partition}")
        return found

    def assets(self):
        return ["/".join(n["assetKey"]["path"]) for n in self.ask("{assetNodes {assetKey {path}}}")]

    def wait_until_green(self):
        flaws = {}

        def is_green():
            if not self.runs() or self.runs()[0]["status"] in ("QUEUED", "STARTING", "STARTED"):
                return False
            flaws.update({name: self.flaws(name) for name in self.assets()})
            return not any(flaws.values())

        try:
            wait_for(is_green, pause=1)
        except AssertionError as error:
            raise AssertionError(flaws) from error

    def runs(self):
        return self.ask("{runsOrError {... on Runs {results {id status}}}}")["results"]

    def ended(self, run_id):
        """Waits for a run, and gives its status."""

        def status():
            (found,) = (run["status"] for run in self.runs() if run["id"] == run_id)
            return found if found in ("SUCCESS", "FAILURE", "CANCELED") else None

        return wait_for(status, pause=0.5)

    def _events(self, run_id, fields):
        query = """query($id: ID!) {logsForRun(runId: $id, limit: 1000) {
            ... on EventConnection {events {%s}}}}"""
        return [event for event in self.ask(query % fields, id=run_id)["events"] if event]

    def log(self, run_id):
        events = self._events(run_id, "... on LogMessageEvent {level message}")
        return [f"{event['level']} {event['message']}" for event in events]

    def failure(self, run_id):
        fields = f"... on ExecutionStepFailureEvent {{failureMetadata {{{_ENTRIES}}}}}"
        (event,) = self._events(run_id, fields)
        return _values(event["failureMetadata"]["metadataEntries"])

    def launch(self, name, *, only_checks=False, partition=None):
        """Materializes an asset, or runs its checks."""
        checks = [{"assetKey": _key(name), "name": check} for check in self.checks(name)]
        selector = _PLACE | {
            "jobName": "__ASSET_JOB",
            "assetSelection": [] if only_checks else [_key(name)],
            "assetCheckSelection": checks,
        }
        tags = [{"key": "dagster/partition", "value": partition}] if partition else []
        query = """mutation($p: ExecutionParams!) {launchRun(executionParams: $p) {
            __typename ... on LaunchRunSuccess {run {id}} ... on PythonError {message}}}"""
        answer = self.ask(query, p={"selector": selector, "executionMetadata": {"tags": tags}})
        return answer["run"]["id"]

    def materialize_all(self):
        """Launches a backfill of every asset and partition, waits for it, and gives its status."""
        query = """mutation($p: LaunchBackfillParams!) {launchPartitionBackfill(backfillParams: $p)
            {... on LaunchBackfillSuccess {backfillId} ... on PythonError {message}}}"""
        everything = {"assetSelection": list(map(_key, self.assets())), "allPartitions": True}
        backfill = self.ask(query, p=everything)["backfillId"]
        query = """query($id: String!) {partitionBackfillOrError(backfillId: $id) {
            ... on PartitionBackfill {status}}}"""

        def status():
            found = self.ask(query, id=backfill)["status"]
            return found != "REQUESTED" and found

        return wait_for(status, 400, pause=1)

    def execute_again(self, run_id):
        query = """mutation($id: String!) {launchRunReexecution(reexecutionParams: {
            parentRunId: $id, strategy: ALL_STEPS, useParentRunTags: true}) {
            __typename ... on LaunchRunSuccess {run {id}} ... on PythonError {message}}}"""
        answer = self.ask(query, id=run_id)
        assert "run" in answer, answer
        return answer["run"]["id"]

    def terminate(self, run_id):
        self.ask("mutation($id: String!) {terminateRun(runId: $id) {__typename}}", id=run_id)

    def tick(self):
        """What the sensor's latest finished tick says."""
        query = """query($s: SensorSelector!) {sensorOrError(sensorSelector: $s) {... on Sensor {
            sensorState {ticks(limit: 1, statuses: [SKIPPED]) {skipReason}}}}}"""
        ticks = self.ask(query, s=_PLACE | {"sensorName": "keep_current"})["sensorState"]["ticks"]
        return ticks[0]["skipReason"] if ticks else ""

    def load_error(self):
        query = """{workspaceOrError {... on Workspace {locationEntries {locationOrLoadError {
            ... on PythonError {message}}}}}}"""
        (entry,) = self.ask(query)["locationEntries"]
        return (entry["locationOrLoadError"] or {}).get("message")
