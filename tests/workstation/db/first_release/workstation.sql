-- A database of simulated data, as the first release wrote it. Never edit or regenerate it.
BEGIN TRANSACTION;
CREATE TABLE alarm_cameras (
	alarm_id INTEGER NOT NULL, 
	camera_id INTEGER NOT NULL, 
	CONSTRAINT pk_alarm_cameras PRIMARY KEY (alarm_id, camera_id), 
	CONSTRAINT fk_alarm_cameras_alarm_id FOREIGN KEY(alarm_id) REFERENCES alarms (id) ON DELETE CASCADE, 
	CONSTRAINT fk_alarm_cameras_camera_id FOREIGN KEY(camera_id) REFERENCES cameras (id)
);
INSERT INTO "alarm_cameras" VALUES(1,1);
INSERT INTO "alarm_cameras" VALUES(2,2);
INSERT INTO "alarm_cameras" VALUES(3,2);
INSERT INTO "alarm_cameras" VALUES(4,1);
INSERT INTO "alarm_cameras" VALUES(4,2);
INSERT INTO "alarm_cameras" VALUES(5,1);
CREATE TABLE alarm_events (
	alarm_id INTEGER NOT NULL, 
	event_id INTEGER NOT NULL, 
	seen_at DATETIME NOT NULL, 
	drone_count BIGINT NOT NULL, 
	CONSTRAINT pk_alarm_events PRIMARY KEY (alarm_id, event_id), 
	CONSTRAINT fk_alarm_events_alarm_id FOREIGN KEY(alarm_id) REFERENCES alarms (id) ON DELETE CASCADE, 
	CONSTRAINT fk_alarm_events_event_id FOREIGN KEY(event_id) REFERENCES events (id)
);
INSERT INTO "alarm_events" VALUES(1,1,'2027-01-02 03:00:01.000000',3);
INSERT INTO "alarm_events" VALUES(2,2,'2027-01-02 03:00:02.000000',1);
INSERT INTO "alarm_events" VALUES(3,3,'2027-01-02 03:00:03.000000',1);
INSERT INTO "alarm_events" VALUES(5,5,'2027-01-02 03:00:50.000000',1);
INSERT INTO "alarm_events" VALUES(1,5,'2027-01-02 03:00:50.000000',1);
INSERT INTO "alarm_events" VALUES(1,6,'2027-01-02 03:00:25.000000',1);
CREATE TABLE alarms (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	kind TEXT NOT NULL, 
	subject TEXT, 
	area_id INTEGER, 
	camera_id INTEGER, 
	node_id INTEGER, 
	reason TEXT, 
	simulated BOOLEAN NOT NULL, 
	suppressed_by TEXT, 
	raised_at DATETIME NOT NULL, 
	started_at DATETIME NOT NULL, 
	last_seen_at DATETIME NOT NULL, 
	ongoing BOOLEAN NOT NULL, 
	drone_count INTEGER NOT NULL, 
	snapshot_id INTEGER, 
	clip_id INTEGER, 
	announced_at DATETIME NOT NULL, 
	escalated_at DATETIME, 
	acknowledged_at DATETIME, 
	acknowledged_by TEXT, 
	acknowledged_count INTEGER NOT NULL, 
	response_seconds DOUBLE, 
	note TEXT, 
	note_by TEXT, 
	outcome TEXT, 
	closed_at DATETIME, 
	closed_by TEXT, 
	keep BOOLEAN NOT NULL, 
	merged_into_id INTEGER, 
	waiting BOOLEAN NOT NULL, 
	charted_quarter INTEGER, 
	CONSTRAINT fk_alarms_area_id FOREIGN KEY(area_id) REFERENCES areas (id), 
	CONSTRAINT fk_alarms_camera_id FOREIGN KEY(camera_id) REFERENCES cameras (id), 
	CONSTRAINT fk_alarms_clip_id FOREIGN KEY(clip_id) REFERENCES clips (id), 
	CONSTRAINT fk_alarms_merged_into_id FOREIGN KEY(merged_into_id) REFERENCES alarms (id) ON DELETE CASCADE, 
	CONSTRAINT fk_alarms_node_id FOREIGN KEY(node_id) REFERENCES nodes (id), 
	CONSTRAINT fk_alarms_snapshot_id FOREIGN KEY(snapshot_id) REFERENCES snapshots (id)
);
INSERT INTO "alarms" VALUES(1,'drone',NULL,1,1,NULL,NULL,1,NULL,'2027-01-02 03:00:01.000000','2027-01-02 03:00:01.000000','2027-01-02 03:00:50.000000',1,3,1,1,'2027-01-02 03:00:01.000000',NULL,'2027-01-02 03:00:50.000000','Control room',3,49.0,'Patrol sent','Control room','drone','2027-01-02 03:00:50.000000','Control room',1,NULL,0,1998732);
INSERT INTO "alarms" VALUES(2,'drill','250563126d9447989f1affa092a96fb8',2,2,NULL,NULL,1,NULL,'2027-01-02 03:00:02.000000','2027-01-02 03:00:02.000000','2027-01-02 03:00:02.000000',0,1,2,NULL,'2027-01-02 03:00:02.000000',NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,1,NULL);
INSERT INTO "alarms" VALUES(3,'drone',NULL,2,2,NULL,NULL,1,'authorised','2027-01-02 03:00:03.000000','2027-01-02 03:00:03.000000','2027-01-02 03:00:03.000000',0,1,NULL,NULL,'2027-01-02 03:00:03.000000',NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,0,NULL);
INSERT INTO "alarms" VALUES(4,'node_silent','node 1',NULL,NULL,1,'Its cameras are not being watched.',1,NULL,'2027-01-02 03:00:50.000000','2027-01-02 03:00:00.000000','2027-01-02 03:00:50.000000',1,0,NULL,NULL,'2027-01-02 03:00:50.000000',NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,1,NULL);
INSERT INTO "alarms" VALUES(5,'drone',NULL,1,1,NULL,NULL,1,NULL,'2027-01-02 03:00:50.000000','2027-01-02 03:00:50.000000','2027-01-02 03:00:50.000000',0,1,NULL,NULL,'2027-01-02 03:00:50.000000',NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,0,1,0,NULL);
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0001');
CREATE TABLE api_keys (
	id INTEGER NOT NULL, 
	name TEXT NOT NULL, 
	role TEXT NOT NULL, 
	token_hash TEXT NOT NULL, 
	created_at DATETIME NOT NULL, 
	revoked_at DATETIME, 
	CONSTRAINT pk_api_keys PRIMARY KEY (id), 
	CONSTRAINT uq_api_keys_token_hash UNIQUE (token_hash)
);
INSERT INTO "api_keys" VALUES(1,'Control room','administrator','0243fd360b680d0bcc27bcc581f8f9d537270e79fca6a01c080e2e579279feb4','2027-01-02 03:00:00.000000',NULL);
CREATE TABLE areas (
	id INTEGER NOT NULL, 
	name TEXT NOT NULL, 
	CONSTRAINT pk_areas PRIMARY KEY (id), 
	CONSTRAINT uq_areas_name UNIQUE (name)
);
INSERT INTO "areas" VALUES(1,'Gate');
INSERT INTO "areas" VALUES(2,'Roof');
CREATE TABLE audit_entries (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	time DATETIME NOT NULL, 
	actor TEXT NOT NULL, 
	actor_kind TEXT NOT NULL, 
	action TEXT NOT NULL, 
	alarm_id INTEGER, 
	detail TEXT
);
INSERT INTO "audit_entries" VALUES(1,'2027-01-02 03:00:00.000000','command line','console','key.created',NULL,'Control room (administrator)');
INSERT INTO "audit_entries" VALUES(2,'2027-01-02 16:27:50.865648','command line','console','user.added',NULL,'Ana (administrator)');
INSERT INTO "audit_entries" VALUES(3,'2027-01-02 03:00:00.000000','Ana','person','user.signed_in',NULL,'from testclient');
INSERT INTO "audit_entries" VALUES(4,'2027-01-02 03:00:00.000000','Control room','key','site.changed',NULL,'name from None to Zürich yard; time_zone from None to Europe/Zurich');
INSERT INTO "audit_entries" VALUES(5,'2027-01-02 03:00:00.000000','Control room','key','camera.configured',NULL,'Gate: sensitivity high; area as on the node; zones private Houses');
INSERT INTO "audit_entries" VALUES(6,'2027-01-02 03:00:00.000000','Control room','key','drill.ordered',NULL,'Roof');
INSERT INTO "audit_entries" VALUES(7,'2027-01-02 03:00:00.000000','Control room','key','suppression.added',NULL,'Roof authorised, 2027-01-02 03:00 to 2027-01-02 03:01 UTC: Survey');
INSERT INTO "audit_entries" VALUES(8,'2027-01-02 03:00:50.000000','Control room','key','alarm.closed',1,'drone: Patrol sent');
INSERT INTO "audit_entries" VALUES(9,'2027-01-02 03:00:50.000000','Control room','key','alarm.kept',1,NULL);
CREATE TABLE cameras (
	id INTEGER NOT NULL, 
	node_id INTEGER NOT NULL, 
	area_id INTEGER NOT NULL, 
	name TEXT NOT NULL, 
	simulated BOOLEAN NOT NULL, 
	retired BOOLEAN NOT NULL, 
	state TEXT NOT NULL, 
	reason TEXT, 
	fps DOUBLE NOT NULL, 
	dropped_frames INTEGER NOT NULL, 
	in_view JSON NOT NULL, 
	troubled_since DATETIME, 
	troubled_at DATETIME, 
	watching_at DATETIME, 
	gap_cause TEXT, 
	settings JSON, 
	wanted_version TEXT, 
	applied_version TEXT, 
	CONSTRAINT pk_cameras PRIMARY KEY (id), 
	CONSTRAINT fk_cameras_area_id FOREIGN KEY(area_id) REFERENCES areas (id), 
	CONSTRAINT fk_cameras_node_id FOREIGN KEY(node_id) REFERENCES nodes (id), 
	CONSTRAINT uq_cameras_node_id_name UNIQUE (node_id, name)
);
INSERT INTO "cameras" VALUES(1,1,1,'Gate',1,0,'online',NULL,0.0,0,'{}',NULL,NULL,'2027-01-02 03:00:50.000000',NULL,'{"camera": "Gate", "version": "9e295f8bf772476aafd00cb4bb428907", "area": null, "sensitivity": "high", "zones": [{"kind": "private", "name": "Houses", "points": [[0.0, 0.0], [0.5, 0.0], [0.5, 0.5]]}]}','9e295f8bf772476aafd00cb4bb428907',NULL);
INSERT INTO "cameras" VALUES(2,1,2,'Roof',1,0,'online',NULL,0.0,0,'{}',NULL,NULL,'2027-01-02 03:00:50.000000',NULL,NULL,NULL,NULL);
CREATE TABLE change_counter (
	id INTEGER NOT NULL, 
	last_number INTEGER NOT NULL, 
	last_news INTEGER NOT NULL, 
	CONSTRAINT pk_change_counter PRIMARY KEY (id)
);
INSERT INTO "change_counter" VALUES(1,13,13);
CREATE TABLE changes (
	number INTEGER NOT NULL, 
	time DATETIME NOT NULL, 
	alarm_id INTEGER NOT NULL, 
	what TEXT NOT NULL, 
	alarm JSON NOT NULL, 
	CONSTRAINT pk_changes PRIMARY KEY (number), 
	CONSTRAINT fk_changes_alarm_id FOREIGN KEY(alarm_id) REFERENCES alarms (id) ON DELETE CASCADE
);
INSERT INTO "changes" VALUES(1,'2027-01-02 03:00:01.000000',1,'raised','{"id": 1, "kind": "drone", "state": "ongoing", "severity": "critical", "reason": null, "area": "Gate", "cameras": ["Gate"], "node": null, "simulated": true, "suppressed_by": null, "drone_count": 3, "swarm": true, "started_at": "2027-01-02T03:00:01Z", "last_seen_at": "2027-01-02T03:00:01Z", "raised_at": "2027-01-02T03:00:01Z", "announced_at": "2027-01-02T03:00:01Z", "escalated_at": null, "acknowledged_by": null, "acknowledged_at": null, "note": null, "note_by": null, "outcome": null, "closed_by": null, "closed_at": null, "keep": false, "merged_into": null, "snapshot_url": "/api/v1/snapshots/1.jpg", "snapshot": {"time": "2027-01-02T03:00:01Z", "camera": "Gate", "width": 640, "height": 360, "objects": [{"track": "run:0", "box": [100.0, 80.0, 12.0, 8.0], "label": "drone", "score": 0.9, "confirmed": true, "suppressed": false}, {"track": "run:1", "box": [140.0, 80.0, 12.0, 8.0], "label": "drone", "score": 0.9, "confirmed": true, "suppressed": false}, {"track": "run:2", "box": [180.0, 80.0, 12.0, 8.0], "label": "drone", "score": 0.9, "confirmed": true, "suppressed": false}], "crop_url": null, "crop_box": null}, "clip_url": null}');
INSERT INTO "changes" VALUES(2,'2027-01-02 03:00:02.000000',2,'raised','{"id": 2, "kind": "drill", "state": "ongoing", "severity": "high", "reason": null, "area": "Roof", "cameras": ["Roof"], "node": null, "simulated": true, "suppressed_by": null, "drone_count": 1, "swarm": false, "started_at": "2027-01-02T03:00:02Z", "last_seen_at": "2027-01-02T03:00:02Z", "raised_at": "2027-01-02T03:00:02Z", "announced_at": "2027-01-02T03:00:02Z", "escalated_at": null, "acknowledged_by": null, "acknowledged_at": null, "note": null, "note_by": null, "outcome": null, "closed_by": null, "closed_at": null, "keep": false, "merged_into": null, "snapshot_url": "/api/v1/snapshots/2.jpg", "snapshot": {"time": "2027-01-02T03:00:02Z", "camera": "Roof", "width": 640, "height": 360, "objects": [{"track": "run:0", "box": [100.0, 80.0, 12.0, 8.0], "label": "drone", "score": 0.9, "confirmed": true, "suppressed": false}], "crop_url": null, "crop_box": null}, "clip_url": null}');
INSERT INTO "changes" VALUES(3,'2027-01-02 03:00:03.000000',3,'raised','{"id": 3, "kind": "drone", "state": "ongoing", "severity": "high", "reason": null, "area": "Roof", "cameras": ["Roof"], "node": null, "simulated": true, "suppressed_by": "authorised", "drone_count": 1, "swarm": false, "started_at": "2027-01-02T03:00:03Z", "last_seen_at": "2027-01-02T03:00:03Z", "raised_at": "2027-01-02T03:00:03Z", "announced_at": "2027-01-02T03:00:03Z", "escalated_at": null, "acknowledged_by": null, "acknowledged_at": null, "note": null, "note_by": null, "outcome": null, "closed_by": null, "closed_at": null, "keep": false, "merged_into": null, "snapshot_url": null, "snapshot": null, "clip_url": null}');
INSERT INTO "changes" VALUES(4,'2027-01-02 03:00:05.000000',1,'filmed','{"id": 1, "kind": "drone", "state": "ongoing", "severity": "critical", "reason": null, "area": "Gate", "cameras": ["Gate"], "node": null, "simulated": true, "suppressed_by": null, "drone_count": 3, "swarm": true, "started_at": "2027-01-02T03:00:01Z", "last_seen_at": "2027-01-02T03:00:01Z", "raised_at": "2027-01-02T03:00:01Z", "announced_at": "2027-01-02T03:00:01Z", "escalated_at": null, "acknowledged_by": null, "acknowledged_at": null, "note": null, "note_by": null, "outcome": null, "closed_by": null, "closed_at": null, "keep": false, "merged_into": null, "snapshot_url": "/api/v1/snapshots/1.jpg", "snapshot": {"time": "2027-01-02T03:00:01Z", "camera": "Gate", "width": 640, "height": 360, "objects": [{"track": "run:0", "box": [100.0, 80.0, 12.0, 8.0], "label": "drone", "score": 0.9, "confirmed": true, "suppressed": false}, {"track": "run:1", "box": [140.0, 80.0, 12.0, 8.0], "label": "drone", "score": 0.9, "confirmed": true, "suppressed": false}, {"track": "run:2", "box": [180.0, 80.0, 12.0, 8.0], "label": "drone", "score": 0.9, "confirmed": true, "suppressed": false}], "crop_url": null, "crop_box": null}, "clip_url": "/api/v1/clips/1.mp4"}');
INSERT INTO "changes" VALUES(5,'2027-01-02 03:00:50.000000',1,'cleared','{"id": 1, "kind": "drone", "state": "cleared", "severity": "critical", "reason": null, "area": "Gate", "cameras": ["Gate"], "node": null, "simulated": true, "suppressed_by": null, "drone_count": 3, "swarm": true, "started_at": "2027-01-02T03:00:01Z", "last_seen_at": "2027-01-02T03:00:01Z", "raised_at": "2027-01-02T03:00:01Z", "announced_at": "2027-01-02T03:00:01Z", "escalated_at": null, "acknowledged_by": null, "acknowledged_at": null, "note": null, "note_by": null, "outcome": null, "closed_by": null, "closed_at": null, "keep": false, "merged_into": null, "snapshot_url": "/api/v1/snapshots/1.jpg", "snapshot": {"time": "2027-01-02T03:00:01Z", "camera": "Gate", "width": 640, "height": 360, "objects": [{"track": "run:0", "box": [100.0, 80.0, 12.0, 8.0], "label": "drone", "score": 0.9, "confirmed": true, "suppressed": false}, {"track": "run:1", "box": [140.0, 80.0, 12.0, 8.0], "label": "drone", "score": 0.9, "confirmed": true, "suppressed": false}, {"track": "run:2", "box": [180.0, 80.0, 12.0, 8.0], "label": "drone", "score": 0.9, "confirmed": true, "suppressed": false}], "crop_url": null, "crop_box": null}, "clip_url": "/api/v1/clips/1.mp4"}');
INSERT INTO "changes" VALUES(6,'2027-01-02 03:00:50.000000',2,'cleared','{"id": 2, "kind": "drill", "state": "cleared", "severity": "high", "reason": null, "area": "Roof", "cameras": ["Roof"], "node": null, "simulated": true, "suppressed_by": null, "drone_count": 1, "swarm": false, "started_at": "2027-01-02T03:00:02Z", "last_seen_at": "2027-01-02T03:00:02Z", "raised_at": "2027-01-02T03:00:02Z", "announced_at": "2027-01-02T03:00:02Z", "escalated_at": null, "acknowledged_by": null, "acknowledged_at": null, "note": null, "note_by": null, "outcome": null, "closed_by": null, "closed_at": null, "keep": false, "merged_into": null, "snapshot_url": "/api/v1/snapshots/2.jpg", "snapshot": {"time": "2027-01-02T03:00:02Z", "camera": "Roof", "width": 640, "height": 360, "objects": [{"track": "run:0", "box": [100.0, 80.0, 12.0, 8.0], "label": "drone", "score": 0.9, "confirmed": true, "suppressed": false}], "crop_url": null, "crop_box": null}, "clip_url": null}');
INSERT INTO "changes" VALUES(7,'2027-01-02 03:00:50.000000',3,'cleared','{"id": 3, "kind": "drone", "state": "cleared", "severity": "high", "reason": null, "area": "Roof", "cameras": ["Roof"], "node": null, "simulated": true, "suppressed_by": "authorised", "drone_count": 1, "swarm": false, "started_at": "2027-01-02T03:00:03Z", "last_seen_at": "2027-01-02T03:00:03Z", "raised_at": "2027-01-02T03:00:03Z", "announced_at": "2027-01-02T03:00:03Z", "escalated_at": null, "acknowledged_by": null, "acknowledged_at": null, "note": null, "note_by": null, "outcome": null, "closed_by": null, "closed_at": null, "keep": false, "merged_into": null, "snapshot_url": null, "snapshot": null, "clip_url": null}');
INSERT INTO "changes" VALUES(8,'2027-01-02 03:00:50.000000',4,'raised','{"id": 4, "kind": "node_silent", "state": "ongoing", "severity": "warning", "reason": "Its cameras are not being watched.", "area": null, "cameras": ["Gate", "Roof"], "node": "mast", "simulated": true, "suppressed_by": null, "drone_count": 0, "swarm": false, "started_at": "2027-01-02T03:00:00Z", "last_seen_at": "2027-01-02T03:00:50Z", "raised_at": "2027-01-02T03:00:50Z", "announced_at": "2027-01-02T03:00:50Z", "escalated_at": null, "acknowledged_by": null, "acknowledged_at": null, "note": null, "note_by": null, "outcome": null, "closed_by": null, "closed_at": null, "keep": false, "merged_into": null, "snapshot_url": null, "snapshot": null, "clip_url": null}');
INSERT INTO "changes" VALUES(9,'2027-01-02 03:00:50.000000',5,'raised','{"id": 5, "kind": "drone", "state": "ongoing", "severity": "high", "reason": null, "area": "Gate", "cameras": ["Gate"], "node": null, "simulated": true, "suppressed_by": null, "drone_count": 1, "swarm": false, "started_at": "2027-01-02T03:00:50Z", "last_seen_at": "2027-01-02T03:00:50Z", "raised_at": "2027-01-02T03:00:50Z", "announced_at": "2027-01-02T03:00:50Z", "escalated_at": null, "acknowledged_by": null, "acknowledged_at": null, "note": null, "note_by": null, "outcome": null, "closed_by": null, "closed_at": null, "keep": false, "merged_into": null, "snapshot_url": null, "snapshot": null, "clip_url": null}');
INSERT INTO "changes" VALUES(10,'2027-01-02 03:00:50.000000',5,'merged','{"id": 5, "kind": "drone", "state": "merged", "severity": "high", "reason": null, "area": "Gate", "cameras": ["Gate"], "node": null, "simulated": true, "suppressed_by": null, "drone_count": 1, "swarm": false, "started_at": "2027-01-02T03:00:50Z", "last_seen_at": "2027-01-02T03:00:50Z", "raised_at": "2027-01-02T03:00:50Z", "announced_at": "2027-01-02T03:00:50Z", "escalated_at": null, "acknowledged_by": null, "acknowledged_at": null, "note": null, "note_by": null, "outcome": null, "closed_by": null, "closed_at": null, "keep": false, "merged_into": 1, "snapshot_url": null, "snapshot": null, "clip_url": null}');
INSERT INTO "changes" VALUES(11,'2027-01-02 03:00:50.000000',1,'updated','{"id": 1, "kind": "drone", "state": "ongoing", "severity": "critical", "reason": null, "area": "Gate", "cameras": ["Gate"], "node": null, "simulated": true, "suppressed_by": null, "drone_count": 3, "swarm": true, "started_at": "2027-01-02T03:00:01Z", "last_seen_at": "2027-01-02T03:00:50Z", "raised_at": "2027-01-02T03:00:01Z", "announced_at": "2027-01-02T03:00:01Z", "escalated_at": null, "acknowledged_by": null, "acknowledged_at": null, "note": null, "note_by": null, "outcome": null, "closed_by": null, "closed_at": null, "keep": false, "merged_into": null, "snapshot_url": "/api/v1/snapshots/1.jpg", "snapshot": {"time": "2027-01-02T03:00:01Z", "camera": "Gate", "width": 640, "height": 360, "objects": [{"track": "run:0", "box": [100.0, 80.0, 12.0, 8.0], "label": "drone", "score": 0.9, "confirmed": true, "suppressed": false}, {"track": "run:1", "box": [140.0, 80.0, 12.0, 8.0], "label": "drone", "score": 0.9, "confirmed": true, "suppressed": false}, {"track": "run:2", "box": [180.0, 80.0, 12.0, 8.0], "label": "drone", "score": 0.9, "confirmed": true, "suppressed": false}], "crop_url": null, "crop_box": null}, "clip_url": "/api/v1/clips/1.mp4"}');
INSERT INTO "changes" VALUES(12,'2027-01-02 03:00:50.000000',1,'closed','{"id": 1, "kind": "drone", "state": "ongoing", "severity": "critical", "reason": null, "area": "Gate", "cameras": ["Gate"], "node": null, "simulated": true, "suppressed_by": null, "drone_count": 3, "swarm": true, "started_at": "2027-01-02T03:00:01Z", "last_seen_at": "2027-01-02T03:00:50Z", "raised_at": "2027-01-02T03:00:01Z", "announced_at": "2027-01-02T03:00:01Z", "escalated_at": null, "acknowledged_by": "Control room", "acknowledged_at": "2027-01-02T03:00:50Z", "note": "Patrol sent", "note_by": "Control room", "outcome": "drone", "closed_by": "Control room", "closed_at": "2027-01-02T03:00:50Z", "keep": false, "merged_into": null, "snapshot_url": "/api/v1/snapshots/1.jpg", "snapshot": {"time": "2027-01-02T03:00:01Z", "camera": "Gate", "width": 640, "height": 360, "objects": [{"track": "run:0", "box": [100.0, 80.0, 12.0, 8.0], "label": "drone", "score": 0.9, "confirmed": true, "suppressed": false}, {"track": "run:1", "box": [140.0, 80.0, 12.0, 8.0], "label": "drone", "score": 0.9, "confirmed": true, "suppressed": false}, {"track": "run:2", "box": [180.0, 80.0, 12.0, 8.0], "label": "drone", "score": 0.9, "confirmed": true, "suppressed": false}], "crop_url": null, "crop_box": null}, "clip_url": "/api/v1/clips/1.mp4"}');
INSERT INTO "changes" VALUES(13,'2027-01-02 03:00:50.000000',1,'kept','{"id": 1, "kind": "drone", "state": "ongoing", "severity": "critical", "reason": null, "area": "Gate", "cameras": ["Gate"], "node": null, "simulated": true, "suppressed_by": null, "drone_count": 3, "swarm": true, "started_at": "2027-01-02T03:00:01Z", "last_seen_at": "2027-01-02T03:00:50Z", "raised_at": "2027-01-02T03:00:01Z", "announced_at": "2027-01-02T03:00:01Z", "escalated_at": null, "acknowledged_by": "Control room", "acknowledged_at": "2027-01-02T03:00:50Z", "note": "Patrol sent", "note_by": "Control room", "outcome": "drone", "closed_by": "Control room", "closed_at": "2027-01-02T03:00:50Z", "keep": true, "merged_into": null, "snapshot_url": "/api/v1/snapshots/1.jpg", "snapshot": {"time": "2027-01-02T03:00:01Z", "camera": "Gate", "width": 640, "height": 360, "objects": [{"track": "run:0", "box": [100.0, 80.0, 12.0, 8.0], "label": "drone", "score": 0.9, "confirmed": true, "suppressed": false}, {"track": "run:1", "box": [140.0, 80.0, 12.0, 8.0], "label": "drone", "score": 0.9, "confirmed": true, "suppressed": false}, {"track": "run:2", "box": [180.0, 80.0, 12.0, 8.0], "label": "drone", "score": 0.9, "confirmed": true, "suppressed": false}], "crop_url": null, "crop_box": null}, "clip_url": "/api/v1/clips/1.mp4"}');
CREATE TABLE clip_chunks (
	id INTEGER NOT NULL, 
	node_id INTEGER NOT NULL, 
	event_uid TEXT NOT NULL, 
	count INTEGER NOT NULL, 
	"index" INTEGER NOT NULL, 
	received_at DATETIME NOT NULL, 
	data BLOB NOT NULL, 
	CONSTRAINT pk_clip_chunks PRIMARY KEY (id), 
	CONSTRAINT fk_clip_chunks_node_id FOREIGN KEY(node_id) REFERENCES nodes (id), 
	CONSTRAINT uq_clip_chunks_node_id_event_uid_count_index UNIQUE (node_id, event_uid, count, "index")
);
INSERT INTO "clip_chunks" VALUES(1,1,'unfinished',2,0,'2027-01-02 03:00:05.000000',X'68616C66');
CREATE TABLE clips (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	node_id INTEGER NOT NULL, 
	event_uid TEXT NOT NULL, 
	received_at DATETIME NOT NULL, 
	sha256 TEXT NOT NULL, 
	size_bytes INTEGER NOT NULL, 
	CONSTRAINT fk_clips_node_id FOREIGN KEY(node_id) REFERENCES nodes (id), 
	CONSTRAINT uq_clips_node_id_event_uid UNIQUE (node_id, event_uid)
);
INSERT INTO "clips" VALUES(1,1,'a379e9e57be043f8825949f1ecea7cbf','2027-01-02 03:00:05.000000','bd25bb440e0b570b36778e5978169cdedb974c666bfd8b56982937d7a42303dc',16);
CREATE TABLE coverage_gaps (
	id INTEGER NOT NULL, 
	camera_id INTEGER NOT NULL, 
	started_at DATETIME NOT NULL, 
	ended_at DATETIME NOT NULL, 
	seconds DOUBLE NOT NULL, 
	cause TEXT NOT NULL, 
	CONSTRAINT pk_coverage_gaps PRIMARY KEY (id), 
	CONSTRAINT fk_coverage_gaps_camera_id FOREIGN KEY(camera_id) REFERENCES cameras (id)
);
INSERT INTO "coverage_gaps" VALUES(1,1,'2027-01-02 03:00:00.000000','2027-01-02 03:00:50.000000',50.0,'silent');
INSERT INTO "coverage_gaps" VALUES(2,2,'2027-01-02 03:00:00.000000','2027-01-02 03:00:50.000000',50.0,'silent');
CREATE TABLE detections (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	event_id INTEGER NOT NULL, 
	track_id INTEGER NOT NULL, 
	camera_id INTEGER NOT NULL, 
	time DATETIME NOT NULL, 
	label TEXT NOT NULL, 
	score DOUBLE NOT NULL, 
	confirmed BOOLEAN NOT NULL, 
	suppressed BOOLEAN NOT NULL, 
	"left" DOUBLE NOT NULL, 
	top DOUBLE NOT NULL, 
	width DOUBLE NOT NULL, 
	height DOUBLE NOT NULL, 
	CONSTRAINT fk_detections_camera_id FOREIGN KEY(camera_id) REFERENCES cameras (id), 
	CONSTRAINT fk_detections_event_id FOREIGN KEY(event_id) REFERENCES events (id) ON DELETE CASCADE, 
	CONSTRAINT fk_detections_track_id FOREIGN KEY(track_id) REFERENCES tracks (id)
);
INSERT INTO "detections" VALUES(1,1,1,1,'2027-01-02 03:00:01.000000','drone',0.9,1,0,100.0,80.0,12.0,8.0);
INSERT INTO "detections" VALUES(2,1,2,1,'2027-01-02 03:00:01.000000','drone',0.9,1,0,140.0,80.0,12.0,8.0);
INSERT INTO "detections" VALUES(3,1,3,1,'2027-01-02 03:00:01.000000','drone',0.9,1,0,180.0,80.0,12.0,8.0);
INSERT INTO "detections" VALUES(4,2,4,2,'2027-01-02 03:00:02.000000','drone',0.9,1,0,100.0,80.0,12.0,8.0);
INSERT INTO "detections" VALUES(5,3,4,2,'2027-01-02 03:00:03.000000','drone',0.9,1,0,100.0,80.0,12.0,8.0);
INSERT INTO "detections" VALUES(6,4,5,1,'2027-01-02 03:00:04.000000','bird',0.9,0,0,100.0,80.0,12.0,8.0);
INSERT INTO "detections" VALUES(7,4,5,1,'2027-01-02 03:00:05.000000','bird',0.9,0,0,100.0,80.0,12.0,8.0);
INSERT INTO "detections" VALUES(8,5,1,1,'2027-01-02 03:00:50.000000','drone',0.9,1,0,100.0,80.0,12.0,8.0);
INSERT INTO "detections" VALUES(9,6,1,1,'2027-01-02 03:00:25.000000','drone',0.9,1,0,100.0,80.0,12.0,8.0);
CREATE TABLE drills (
	id INTEGER NOT NULL, 
	uid TEXT NOT NULL, 
	camera_id INTEGER NOT NULL, 
	ordered_at DATETIME NOT NULL, 
	ordered_by TEXT NOT NULL, 
	answered_at DATETIME, 
	CONSTRAINT pk_drills PRIMARY KEY (id), 
	CONSTRAINT fk_drills_camera_id FOREIGN KEY(camera_id) REFERENCES cameras (id), 
	CONSTRAINT uq_drills_uid UNIQUE (uid)
);
INSERT INTO "drills" VALUES(1,'250563126d9447989f1affa092a96fb8',2,'2027-01-02 03:00:00.000000','Control room','2027-01-02 03:00:02.000000');
CREATE TABLE events (
	id INTEGER NOT NULL, 
	node_id INTEGER NOT NULL, 
	uid TEXT NOT NULL, 
	camera_id INTEGER NOT NULL, 
	area_id INTEGER NOT NULL, 
	sent_at DATETIME NOT NULL, 
	received_at DATETIME NOT NULL, 
	simulated BOOLEAN NOT NULL, 
	drill BOOLEAN NOT NULL, 
	width INTEGER NOT NULL, 
	height INTEGER NOT NULL, 
	drone_count INTEGER NOT NULL, 
	CONSTRAINT pk_events PRIMARY KEY (id), 
	CONSTRAINT fk_events_area_id FOREIGN KEY(area_id) REFERENCES areas (id), 
	CONSTRAINT fk_events_camera_id FOREIGN KEY(camera_id) REFERENCES cameras (id), 
	CONSTRAINT fk_events_node_id FOREIGN KEY(node_id) REFERENCES nodes (id), 
	CONSTRAINT uq_events_node_id_uid UNIQUE (node_id, uid)
);
INSERT INTO "events" VALUES(1,1,'a379e9e57be043f8825949f1ecea7cbf',1,1,'2027-01-02 03:00:01.000000','2027-01-02 03:00:01.000000',1,0,640,360,3);
INSERT INTO "events" VALUES(2,1,'737bd000679b432c8784b3ed834985ac',2,2,'2027-01-02 03:00:02.000000','2027-01-02 03:00:02.000000',1,1,640,360,1);
INSERT INTO "events" VALUES(3,1,'2ae7cad8f8c94988b6a20e5b2412f8a5',2,2,'2027-01-02 03:00:03.000000','2027-01-02 03:00:03.000000',1,0,640,360,1);
INSERT INTO "events" VALUES(4,1,'80671a857cca4b68b19fb4046fbd0729',1,1,'2027-01-02 03:00:05.000000','2027-01-02 03:00:05.000000',1,0,640,360,0);
INSERT INTO "events" VALUES(5,1,'8fbc4a4beea344288f261b55cefdf128',1,1,'2027-01-02 03:00:50.000000','2027-01-02 03:00:50.000000',1,0,640,360,1);
INSERT INTO "events" VALUES(6,1,'4ecd27608ff440d7ba32813aa95cbdb0',1,1,'2027-01-02 03:00:50.000000','2027-01-02 03:00:50.000000',1,0,640,360,1);
CREATE TABLE nodes (
	id INTEGER NOT NULL, 
	name TEXT NOT NULL, 
	heard_at DATETIME, 
	heard_since DATETIME, 
	removed_at DATETIME, 
	clock_ahead_seconds DOUBLE NOT NULL, 
	outbox_backlog INTEGER NOT NULL, 
	provider TEXT, 
	CONSTRAINT pk_nodes PRIMARY KEY (id), 
	CONSTRAINT uq_nodes_name UNIQUE (name)
);
INSERT INTO "nodes" VALUES(1,'mast','2027-01-02 03:00:50.000000','2027-01-02 03:00:50.000000',NULL,0.0,0,NULL);
CREATE TABLE set_aside_messages (
	id INTEGER NOT NULL, 
	received_at DATETIME NOT NULL, 
	topic TEXT NOT NULL, 
	reason TEXT NOT NULL, 
	size_bytes INTEGER NOT NULL, 
	payload_start BLOB NOT NULL, 
	CONSTRAINT pk_set_aside_messages PRIMARY KEY (id)
);
INSERT INTO "set_aside_messages" VALUES(1,'2027-01-02 03:00:05.000000','skypicket/v1/nodes/mast/events','sent_at: Field required',16,X'7B226964223A2022706F69736F6E227D');
CREATE TABLE sign_ins (
	id INTEGER NOT NULL, 
	user_id INTEGER NOT NULL, 
	token_hash TEXT NOT NULL, 
	created_at DATETIME NOT NULL, 
	used_at DATETIME NOT NULL, 
	CONSTRAINT pk_sign_ins PRIMARY KEY (id), 
	CONSTRAINT fk_sign_ins_user_id FOREIGN KEY(user_id) REFERENCES users (id), 
	CONSTRAINT uq_sign_ins_token_hash UNIQUE (token_hash)
);
INSERT INTO "sign_ins" VALUES(1,1,'25c110a18c53f94704522f478e66eb66df72729533c94d3477e65e10b644f31b','2027-01-02 03:00:00.000000','2027-01-02 03:00:00.000000');
CREATE TABLE site (
	id INTEGER NOT NULL, 
	policy JSON NOT NULL, 
	CONSTRAINT pk_site PRIMARY KEY (id)
);
INSERT INTO "site" VALUES(1,'{"name": "Z\u00fcrich yard", "time_zone": "Europe/Zurich", "operators_acknowledge": false, "escalate_after_seconds": 120, "alarm_days": null, "detection_days": 30}');
CREATE TABLE snapshots (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	event_id INTEGER NOT NULL, 
	time DATETIME NOT NULL, 
	sha256 TEXT NOT NULL, 
	size_bytes INTEGER NOT NULL, 
	drone_count INTEGER NOT NULL, 
	objects JSON NOT NULL, 
	crop_sha256 TEXT, 
	crop_box JSON, 
	CONSTRAINT fk_snapshots_event_id FOREIGN KEY(event_id) REFERENCES events (id) ON DELETE CASCADE, 
	CONSTRAINT uq_snapshots_event_id UNIQUE (event_id)
);
INSERT INTO "snapshots" VALUES(1,1,'2027-01-02 03:00:01.000000','03629bc9e1e342ea74340747ed6d37052b3fa86b79800bf42fc63fab34fcf696',675,3,'[{"track": "run:0", "box": [100.0, 80.0, 12.0, 8.0], "label": "drone", "score": 0.9, "confirmed": true, "suppressed": false}, {"track": "run:1", "box": [140.0, 80.0, 12.0, 8.0], "label": "drone", "score": 0.9, "confirmed": true, "suppressed": false}, {"track": "run:2", "box": [180.0, 80.0, 12.0, 8.0], "label": "drone", "score": 0.9, "confirmed": true, "suppressed": false}]',NULL,NULL);
INSERT INTO "snapshots" VALUES(2,2,'2027-01-02 03:00:02.000000','c37caf706dd47e781e175a3c4e872993c019dcf40570f827772c576536ec6fb8',675,1,'[{"track": "run:0", "box": [100.0, 80.0, 12.0, 8.0], "label": "drone", "score": 0.9, "confirmed": true, "suppressed": false}]',NULL,NULL);
CREATE TABLE suppression_windows (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	kind TEXT NOT NULL, 
	area_id INTEGER, 
	camera_id INTEGER, 
	drone_count INTEGER, 
	starts_at DATETIME NOT NULL, 
	ends_at DATETIME NOT NULL, 
	reason TEXT NOT NULL, 
	created_by TEXT NOT NULL, 
	CONSTRAINT fk_suppression_windows_area_id FOREIGN KEY(area_id) REFERENCES areas (id), 
	CONSTRAINT fk_suppression_windows_camera_id FOREIGN KEY(camera_id) REFERENCES cameras (id)
);
INSERT INTO "suppression_windows" VALUES(1,'authorised',2,NULL,1,'2027-01-02 03:00:00.000000','2027-01-02 03:01:00.000000','Survey','Control room');
CREATE TABLE tracks (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	camera_id INTEGER NOT NULL, 
	uid TEXT NOT NULL, 
	started_at DATETIME NOT NULL, 
	last_seen_at DATETIME NOT NULL, 
	confirmed_at DATETIME, 
	CONSTRAINT fk_tracks_camera_id FOREIGN KEY(camera_id) REFERENCES cameras (id), 
	CONSTRAINT uq_tracks_camera_id_uid UNIQUE (camera_id, uid)
);
INSERT INTO "tracks" VALUES(1,1,'run:0','2027-01-02 03:00:01.000000','2027-01-02 03:00:50.000000','2027-01-02 03:00:01.000000');
INSERT INTO "tracks" VALUES(2,1,'run:1','2027-01-02 03:00:01.000000','2027-01-02 03:00:01.000000','2027-01-02 03:00:01.000000');
INSERT INTO "tracks" VALUES(3,1,'run:2','2027-01-02 03:00:01.000000','2027-01-02 03:00:01.000000','2027-01-02 03:00:01.000000');
INSERT INTO "tracks" VALUES(4,2,'run:0','2027-01-02 03:00:02.000000','2027-01-02 03:00:03.000000','2027-01-02 03:00:02.000000');
INSERT INTO "tracks" VALUES(5,1,'bird:0','2027-01-02 03:00:04.000000','2027-01-02 03:00:05.000000',NULL);
CREATE TABLE users (
	id INTEGER NOT NULL, 
	name TEXT NOT NULL, 
	folded_name TEXT NOT NULL, 
	role TEXT NOT NULL, 
	password_hash TEXT NOT NULL, 
	created_at DATETIME NOT NULL, 
	CONSTRAINT pk_users PRIMARY KEY (id), 
	CONSTRAINT uq_users_folded_name UNIQUE (folded_name)
);
INSERT INTO "users" VALUES(1,'Ana','ana','administrator','$argon2id$v=19$m=8,t=1,p=1$qvMD6hLvPovDgT3Z2W8Tow$XKZnHg+yfgTz5s1cQD6NkuKKwXZYWUdIXpexbDcNneM','2027-01-02 16:27:50.865648');
CREATE INDEX ix_audit_entries_action_time ON audit_entries (action, time);
CREATE INDEX ix_audit_entries_actor_time ON audit_entries (actor, time);
CREATE INDEX ix_audit_entries_alarm_id ON audit_entries (alarm_id);
CREATE INDEX ix_audit_entries_time_id ON audit_entries (time, id);
CREATE INDEX ix_clips_sha256 ON clips (sha256);
CREATE INDEX ix_sign_ins_user_id ON sign_ins (user_id);
CREATE INDEX ix_coverage_gaps_ended_at ON coverage_gaps (ended_at);
CREATE INDEX ix_drills_camera_id ON drills (camera_id);
CREATE INDEX ix_drills_ordered_at ON drills (ordered_at);
CREATE INDEX ix_suppression_windows_ends_at ON suppression_windows (ends_at);
CREATE INDEX ix_detections_camera_id_time_id ON detections (camera_id, time, id);
CREATE INDEX ix_detections_event_id ON detections (event_id);
CREATE INDEX ix_detections_time_id ON detections (time, id);
CREATE INDEX ix_detections_track_id ON detections (track_id);
CREATE INDEX ix_snapshots_crop_sha256 ON snapshots (crop_sha256);
CREATE INDEX ix_snapshots_sha256 ON snapshots (sha256);
CREATE INDEX alarms_by_outcome ON alarms (outcome, started_at) WHERE outcome IS NOT NULL;
CREATE INDEX ix_alarms_area_id_last_seen_at ON alarms (area_id, last_seen_at);
CREATE INDEX ix_alarms_area_id_started_at ON alarms (area_id, started_at);
CREATE INDEX ix_alarms_camera_id_charted_quarter ON alarms (camera_id, charted_quarter);
CREATE INDEX ix_alarms_charted_quarter_response_seconds ON alarms (charted_quarter, response_seconds);
CREATE INDEX ix_alarms_clip_id ON alarms (clip_id);
CREATE INDEX ix_alarms_kind_started_at ON alarms (kind, started_at);
CREATE INDEX ix_alarms_last_seen_at_started_at ON alarms (last_seen_at, started_at);
CREATE INDEX ix_alarms_snapshot_id ON alarms (snapshot_id);
CREATE INDEX ix_alarms_started_at_id ON alarms (started_at, id);
CREATE INDEX merged_alarms ON alarms (merged_into_id) WHERE merged_into_id IS NOT NULL;
CREATE UNIQUE INDEX one_ongoing_drone_alarm_per_area ON alarms (area_id) WHERE ongoing = 1 AND kind = 'drone' AND suppressed_by IS NULL;
CREATE INDEX ongoing_alarms ON alarms (started_at) WHERE ongoing = 1;
CREATE INDEX suppressed_alarms ON alarms (started_at) WHERE suppressed_by IS NOT NULL;
CREATE INDEX waiting_alarms ON alarms (started_at) WHERE waiting = 1;
CREATE INDEX waiting_alarms_by_kind ON alarms (kind, escalated_at, announced_at) WHERE waiting = 1;
CREATE INDEX ix_alarm_cameras_camera_id_alarm_id ON alarm_cameras (camera_id, alarm_id);
CREATE INDEX ix_alarm_events_alarm_id_seen_at ON alarm_events (alarm_id, seen_at);
CREATE INDEX ix_alarm_events_event_id ON alarm_events (event_id);
CREATE INDEX ix_changes_alarm_id_what ON changes (alarm_id, what);
CREATE TRIGGER audit_no_update BEFORE UPDATE ON audit_entries BEGIN SELECT RAISE(ABORT, 'the audit log is append-only'); END;
CREATE TRIGGER audit_no_delete BEFORE DELETE ON audit_entries BEGIN SELECT RAISE(ABORT, 'the audit log is append-only'); END;
CREATE TRIGGER audit_no_replace BEFORE INSERT ON audit_entries WHEN EXISTS (SELECT 1 FROM audit_entries WHERE id = NEW.id) BEGIN SELECT RAISE(ABORT, 'the audit log is append-only'); END;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('audit_entries',9);
INSERT INTO "sqlite_sequence" VALUES('suppression_windows',1);
INSERT INTO "sqlite_sequence" VALUES('tracks',5);
INSERT INTO "sqlite_sequence" VALUES('detections',9);
INSERT INTO "sqlite_sequence" VALUES('snapshots',2);
INSERT INTO "sqlite_sequence" VALUES('alarms',5);
INSERT INTO "sqlite_sequence" VALUES('clips',1);
COMMIT;
