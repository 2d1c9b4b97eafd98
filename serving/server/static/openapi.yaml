openapi: 3.1.0
info:
  title: Cutline
  version: "1"
  summary: A whole video in and JSON out, and an index of videos to search and edit.
  description: >-
    The routes for applications. Times are seconds on a player's clock. A server that was started
    with a key wants it on every route here but /health and /openapi.json. The routes under
    /library exist if it was started with --index. TensorFlow Serving's protocol, under /v1, and
    the routes that only the page uses are not described here.
servers: [{url: .}]
security: [{}, {key: []}]

paths:
  /describe:
    post:
      operationId: describe
      summary: Describe a video, and wait for the result
      description: Hanging up cancels the work.
      parameters: &parameters
        - {name: tracks, in: query, explode: false, schema: {$ref: "#/components/schemas/Tracks"}}
        - {name: question, in: query, schema: {$ref: "#/components/schemas/Question"}}
        - {name: language, in: query, schema: {$ref: "#/components/schemas/Language"}}
        - {name: thumbnails, in: query, schema: {$ref: "#/components/schemas/Thumbnails"}}
        - {name: name, in: query, schema: {$ref: "#/components/schemas/Name"}}
      requestBody: {$ref: "#/components/requestBodies/Video"}
      responses:
        "200":
          description: What was found.
          content: {application/json: {schema: {$ref: "#/components/schemas/Result"}}}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/NoKey"}
        "403": {$ref: "#/components/responses/OtherSite"}
        "408": {$ref: "#/components/responses/Stalled"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "500": {$ref: "#/components/responses/Failed"}
        "503": {$ref: "#/components/responses/Unavailable"}
        "507": {$ref: "#/components/responses/NoRoom"}
  /jobs:
    post:
      operationId: startJob
      summary: Start to describe a video
      description: A file that is no video is found out later, and its job then fails.
      parameters: *parameters
      requestBody: {$ref: "#/components/requestBodies/Video"}
      responses:
        "202":
          description: The job is queued.
          headers:
            Location: {description: "The job's address, relative to this one.", schema: {type: string}}
          content: &job {application/json: {schema: {$ref: "#/components/schemas/Job"}}}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/NoKey"}
        "403": {$ref: "#/components/responses/OtherSite"}
        "408": {$ref: "#/components/responses/Stalled"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}
        "507": {$ref: "#/components/responses/NoRoom"}
  /jobs/{id}:
    parameters: [{name: id, in: path, required: true, schema: {type: string}}]
    get:
      operationId: getJob
      summary: See how far a job is, and get its result
      parameters:
        - name: partial
          in: query
          description: Give the result so far, also of a job that is not done.
          schema: {type: boolean, default: false}
      responses:
        "200": {description: The job., content: *job}
        "401": {$ref: "#/components/responses/NoKey"}
        "404": {$ref: "#/components/responses/NoJob"}
    delete:
      operationId: cancelJob
      summary: Cancel a job
      responses:
        "200": {description: The job has stopped. One that had ended stays as it was., content: *job}
        "401": {$ref: "#/components/responses/NoKey"}
        "404": {$ref: "#/components/responses/NoJob"}
  /health:
    get:
      operationId: health
      summary: See whether the server can take videos
      security: []
      responses:
        "200":
          description: A model is loaded, and work can be started.
          content: {application/json: {schema: {$ref: "#/components/schemas/Health"}}}
        "503": {$ref: "#/components/responses/Unavailable"}
  /openapi.json:
    get:
      operationId: openapi
      summary: Get this description
      security: []
      responses:
        "200": {description: This description., content: {application/json: {schema: {type: object}}}}
  /timeline:
    post:
      operationId: timeline
      summary: Caption each scene of a video
      parameters: [{name: name, in: query, schema: {$ref: "#/components/schemas/Name"}}]
      requestBody: {required: true, content: {application/octet-stream: {}}}
      responses:
        "200":
          description: >-
            What `caption --timeline --format json` prints, with `vtt` and `damage`. In lines, if
            that type is accepted: `progress` from 0 to 1, and last the `result` or `error`.
          content: {application/json: {schema: {type: object}}, application/x-ndjson: {}}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/NoKey"}
        "408": {$ref: "#/components/responses/Stalled"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /render:
    post:
      operationId: render
      summary: Write tracks as a transcript, subtitles or a file to train on
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [format, video, tracks]
              properties:
                format: {enum: [text, markdown, html, json, srt, vtt, training], description: The last three take one track.}
                video: {$ref: "#/components/schemas/Name"}
                duration: {type: number}
                tracks:
                  type: object
                  propertyNames: {$ref: "#/components/schemas/Track"}
                  additionalProperties:
                    type: array
                    items:
                      type: object
                      required: [start, end]
                      properties:
                        start: {type: number}
                        end: {type: number}
                        text: {type: string}
                        confidence: {$ref: "#/components/schemas/Confidence"}
                        edited: {description: "A person wrote the text, so it is given word for word.", type: boolean}
      responses: &file
        "200": {$ref: "#/components/responses/File"}
        "400": &refused {$ref: "#/components/responses/Refused"}
        "401": &nokey {$ref: "#/components/responses/NoKey"}

  /library:
    get:
      operationId: counts
      summary: Count what the index holds
      responses:
        "200":
          description: The counts.
          content:
            application/json:
              schema:
                type: object
                required: [videos, scenes, corrections]
                additionalProperties: {type: integer}
        "401": *nokey
  /library/search:
    get:
      operationId: search
      summary: Find the moments that show, say or are called a text, best first
      parameters:
        - {name: q, in: query, required: true, schema: {type: string, maxLength: 2000}}
        - {name: video, in: query, description: Search only the video with this id., schema: {type: integer}}
        - {name: only_fitting, in: query, description: Leave out what is merely nearest., schema: {type: boolean, default: false}}
        - &offset {name: offset, in: query, schema: {type: integer, minimum: 0, default: 0}}
        - &limit {name: limit, in: query, schema: {type: integer, minimum: 0, maximum: 200, default: 12}}
      responses:
        "200":
          description: A page of moments.
          content:
            application/json:
              schema:
                type: object
                required: [moments, has_more]
                properties:
                  moments: {type: array, items: {$ref: "#/components/schemas/FoundMoment"}}
                  has_more: {type: boolean}
        "400": *refused
        "401": *nokey
  /library/corrections.csv:
    get:
      operationId: corrections
      summary: Get the corrected captions as a file to train on
      responses:
        "200": {description: "The columns video, start, end and caption.", content: {text/csv: {}}}
        "401": *nokey
  /library/videos:
    get:
      operationId: listVideos
      summary: List the files, by folder and name
      parameters: [*offset, *limit]
      responses:
        "200":
          description: A page of files. Copies of one video share its id.
          content:
            application/json:
              schema:
                type: object
                required: [videos, has_more]
                properties:
                  videos: {type: array, items: {$ref: "#/components/schemas/IndexedVideo"}}
                  has_more: {type: boolean}
        "400": *refused
        "401": *nokey
  /library/videos/{video}:
    parameters: &video [{name: video, in: path, required: true, schema: {type: integer}}]
    get:
      operationId: getVideo
      summary: Get a video with its tracks, as edited
      responses:
        "200": {description: The video., content: {application/json: {schema: {$ref: "#/components/schemas/IndexedVideo"}}}}
        "400": *refused
        "401": *nokey
  /library/videos/{video}/export:
    parameters: *video
    get:
      operationId: exportTracks
      summary: Get a video's tracks as a file, as edited
      parameters:
        - name: format
          in: query
          required: true
          description: All but the first four need a track.
          schema: {enum: [text, markdown, html, json, srt, vtt, training, csv, edl, fcpxml, otio]}
        - {name: track, in: query, schema: {$ref: "#/components/schemas/Track"}}
      responses: {<<: *file, "404": &nofile {$ref: "#/components/responses/NoFile"}}
  /library/videos/{video}/file:
    parameters: *video
    get:
      operationId: getFile
      summary: Get a video's file, or a Range of it
      responses: &footage
        "200": {$ref: "#/components/responses/File"}
        "206": {$ref: "#/components/responses/File"}
        "401": *nokey
        "404": *nofile
  /library/videos/{video}/thumbnail:
    parameters: *video
    get:
      operationId: getThumbnail
      summary: Get a small picture of a video
      parameters: &time [{name: time, in: query, schema: {type: number, minimum: 0, default: 0}}]
      responses: &thumbnail
        "200": {$ref: "#/components/responses/Thumbnail"}
        "400": *refused
        "401": *nokey
        "404": *nofile
  /library/scenes/{scene}/video:
    parameters: &scene [{name: scene, in: path, required: true, schema: {type: integer}}]
    get: {operationId: getFileOfScene, summary: Get the file that holds a scene, responses: *footage}
  /library/scenes/{scene}/thumbnail:
    parameters: *scene
    get: {operationId: getThumbnailOfScene, summary: Get a small picture of a scene's video, parameters: *time, responses: *thumbnail}
  /library/scenes/{scene}/caption:
    parameters: *scene
    post:
      operationId: correctCaption
      summary: Correct a scene's caption
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [caption]
              properties: {caption: {type: string}, expected: &expected {$ref: "#/components/schemas/Expected"}}
      responses:
        "200":
          description: The caption as stored.
          content: {application/json: {schema: {type: object, required: [caption], properties: {caption: {type: string}}}}}
        "400": *refused
        "401": *nokey
        "409": &conflict {$ref: "#/components/responses/Conflict"}
  /library/cues/{cue}:
    parameters: &cue [{name: cue, in: path, required: true, schema: {type: integer}}]
    post:
      operationId: editCue
      summary: Edit a cue's text
      description: An empty text removes the cue from subtitles and transcripts. A scene must keep a caption.
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [text], properties: {text: {type: string, maxLength: 2000}, expected: *expected}}
      responses: &edited
        "200": {description: The cue as stored., content: {application/json: {schema: {$ref: "#/components/schemas/IndexedCue"}}}}
        "400": *refused
        "401": *nokey
        "409": *conflict
  /library/cues/{cue}/undo:
    parameters: *cue
    post:
      operationId: undoEdit
      summary: Take back a cue's last edit
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, properties: {expected: *expected}}}}
      responses: *edited
  /library/moments:
    post:
      operationId: lookUpMoments
      summary: See which video and words each of some moments has now
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [moments], properties: {moments: &moments {$ref: "#/components/schemas/Moments"}}}
      responses:
        "200":
          description: An entry for each moment, in order.
          content:
            application/json:
              schema:
                type: object
                required: [moments]
                properties: {moments: {type: array, items: {$ref: "#/components/schemas/CurrentMoment"}}}
        "400": *refused
        "401": *nokey
  /library/export:
    post:
      operationId: exportMoments
      summary: Get moments as MP4 clips in a ZIP, or as an edit list
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [format, moments]
              properties:
                format: {enum: [clips, csv, edl, fcpxml, otio]}
                handles: {description: Extra seconds at both ends., type: number, minimum: 0, maximum: 60, default: 0}
                moments: *moments
      responses: *file

components:
  securitySchemes:
    key: {type: http, scheme: bearer}
  requestBodies:
    Video:
      required: true
      description: A video, a picture or a sound file. Any type but a form's is taken as the file itself.
      content:
        application/octet-stream: {}
        multipart/form-data:
          schema:
            type: object
            required: [video]
            properties:
              video: {type: string, format: binary}
              tracks: {$ref: "#/components/schemas/Tracks"}
              question: {$ref: "#/components/schemas/Question"}
              language: {$ref: "#/components/schemas/Language"}
              thumbnails: {$ref: "#/components/schemas/Thumbnails"}
              name: {$ref: "#/components/schemas/Name"}
  responses:
    Invalid:
      description: A parameter is wrong, the file cannot be read, or a track that was named cannot be made.
      content: &error {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    NoKey: {description: The key is missing or wrong., content: *error}
    OtherSite: {description: A browser sent this from another site's page., content: *error}
    NoJob: {description: "There is no such job, or it ended over an hour ago.", content: *error}
    Stalled: {description: The video stopped arriving., content: *error}
    Refused: {description: "A parameter is wrong, or what it names is not in the index.", content: *error}
    Conflict: {description: "The text is no longer the one expected, and was left as it is.", content: *error}
    NoFile: {description: "The video is not in the index, or has been moved or changed.", content: *error}
    File: {description: The file., content: {"*/*": {}}}
    Thumbnail: {description: A picture of up to 480 pixels a side., content: {image/jpeg: {}}}
    TooLarge: {description: The video is over the server's limit., content: *error}
    Failed: {description: The server failed. Its log says more., content: *error}
    Unavailable: {description: "The queue is full, no model is loaded, or no work can be started. Try again later.", content: *error}
    NoRoom: {description: The server cannot store the video., content: *error}
  schemas:
    Track: {type: string, enum: [shots, scenes, speech, text, chapters, descriptions]}
    Tracks:
      description: >-
        The tracks wanted. An empty value asks for none. The default is all that the server can
        make, or none if there is a question.
      type: array
      items: {$ref: "#/components/schemas/Track"}
    Question: {description: "To be answered from what is said, written and seen.", type: string, maxLength: 2000}
    Language: {description: "The code of the language that is spoken, such as de.", type: string}
    Thumbnails: {description: Give each scene a small picture., type: boolean, default: false}
    Name: {description: What to call the video in the result and in errors., type: string}
    Confidence: {description: How likely the text is to be right., type: [number, "null"], minimum: 0, maximum: 1}
    Sentence:
      type: [object, "null"]
      required: [text, confidence]
      additionalProperties: false
      properties:
        text: {type: string}
        confidence: {$ref: "#/components/schemas/Confidence"}
    Cue:
      type: object
      required: [start, end, text, confidence]
      additionalProperties: false
      properties:
        start: {type: number, minimum: 0}
        end: {type: number, minimum: 0}
        text: {type: string}
        confidence: {$ref: "#/components/schemas/Confidence"}
        thumbnail: {description: "A JPEG, as a data: address.", type: string}
    Result:
      type: object
      required: [video, duration, caption, answer, tracks, left_out, warnings]
      additionalProperties: false
      properties:
        video: {$ref: "#/components/schemas/Name"}
        duration: {description: Null only in a partial result., type: [number, "null"]}
        caption:
          description: A sentence for the whole video. Null with a question, and for a sound file.
          $ref: "#/components/schemas/Sentence"
        answer:
          description: To the question. Null if nothing in the video bears on it.
          $ref: "#/components/schemas/Sentence"
        evidence:
          description: With a question, the passages and scenes that bear on it, best first.
          type: array
          items:
            type: object
            required: [start, end, track, text]
            properties:
              start: {type: number}
              end: {type: number}
              track: {$ref: "#/components/schemas/Track"}
              text: {type: string}
        tracks:
          type: object
          propertyNames: {$ref: "#/components/schemas/Track"}
          additionalProperties: {type: array, items: {$ref: "#/components/schemas/Cue"}}
        left_out:
          description: Why each track that the server cannot make is missing.
          type: object
          propertyNames: {$ref: "#/components/schemas/Track"}
          additionalProperties: {type: string}
        warnings: {description: Such as that the file is damaged., type: array, items: {type: string}}
    Job:
      type: object
      required: [id, state, progress, made, error, result]
      additionalProperties: false
      properties:
        id: {type: string}
        state: {type: string, enum: [queued, running, done, failed, cancelled]}
        progress:
          type: [object, "null"]
          required: [step, share]
          additionalProperties: false
          properties:
            step: {description: "The track that is being made, or caption or answer.", type: string}
            share: {description: How much of that step is done., type: number, minimum: 0, maximum: 1}
        made: {description: The tracks that are finished., type: array, items: {$ref: "#/components/schemas/Track"}}
        error: {description: Why it failed., type: [string, "null"]}
        result: {oneOf: [{$ref: "#/components/schemas/Result"}, {type: "null"}]}
    Expected: {description: "The text that is to be replaced. If the cue has another, nothing is changed.", type: string}
    Original: {description: "The model's text, if a person has edited it.", type: [string, "null"]}
    Digest: {description: "Names a video's contents, in any index.", type: string}
    Damage: {description: "What was wrong, if only a part could be read.", type: [string, "null"]}
    Available: {description: Whether a file is in reach and unchanged., type: boolean}
    IndexedCue:
      type: object
      required: [id, start, end, text, confidence, original]
      additionalProperties: false
      properties:
        id: {type: integer}
        start: {type: number}
        end: {type: number}
        text: {type: string}
        confidence: {$ref: "#/components/schemas/Confidence"}
        original: {$ref: "#/components/schemas/Original"}
    IndexedVideo:
      type: object
      required: [id, path, digest, duration, scenes, caption, poster, tracks, edits, damage, available]
      additionalProperties: false
      properties:
        id: {type: integer}
        path: {type: string}
        digest: {$ref: "#/components/schemas/Digest"}
        duration: {type: number}
        scenes: {description: How many it has., type: integer}
        caption: {description: That of a scene which stands for the video., type: string}
        confidence: {$ref: "#/components/schemas/Confidence"}
        poster: {description: A time in that scene., type: number}
        tracks:
          description: In a list of videos their names, and for one video their cues.
          oneOf:
            - {type: array, items: {type: string}}
            - {type: object, additionalProperties: {type: array, items: {$ref: "#/components/schemas/IndexedCue"}}}
        edits: {description: How many cues people have edited., type: integer}
        damage: {$ref: "#/components/schemas/Damage"}
        available: {$ref: "#/components/schemas/Available"}
    FoundMoment:
      type: object
      required: [video, video_id, digest, start, end, caption, score, time, scene, fits, matched, quote]
      additionalProperties: false
      properties:
        video: {description: The file's path., type: string}
        video_id: {type: integer}
        digest: {$ref: "#/components/schemas/Digest"}
        start: {description: "Of the words, if words matched, and otherwise of the scene.", type: number}
        end: {type: number}
        caption: {type: string}
        confidence: {$ref: "#/components/schemas/Confidence"}
        original: {$ref: "#/components/schemas/Original"}
        score: {description: Comparable only among the results of one query., type: number}
        time: {description: Of the frame that fits best., type: number}
        scene: {description: The id of the scene's cue., type: integer}
        fits: {description: Whether it seems to be what was asked for., type: boolean}
        matched: {description: "Why it was found, such as picture, caption, speech, text or name.", type: array, items: {type: string}}
        quote: {description: The words that matched., type: [string, "null"]}
        damage: {$ref: "#/components/schemas/Damage"}
        available: {$ref: "#/components/schemas/Available"}
    Origin:
      description: Where the index has a moment's words. The span finds them if the track is made again.
      type: object
      required: [track, start, end]
      properties:
        track: {type: string}
        cues: {type: array, items: {type: integer}}
        start: {type: number}
        end: {type: number}
    Moments:
      type: array
      minItems: 1
      maxItems: 10000
      items:
        type: object
        required: [video, start, end]
        properties:
          video: {description: "Its id. A digest, if the index has it, comes first.", type: integer}
          digest: {$ref: "#/components/schemas/Digest"}
          name: {description: "The file's name, as a check on the id.", type: string}
          start: {type: number}
          end: {type: number}
          text: {description: Exported if there is no origin., type: string}
          origin: {$ref: "#/components/schemas/Origin"}
    CurrentMoment:
      type: object
      required: [problem]
      additionalProperties: false
      properties:
        problem: {description: Why it cannot be exported., type: [string, "null"]}
        video: {type: integer}
        digest: {$ref: "#/components/schemas/Digest"}
        name: {type: string}
        origin: {$ref: "#/components/schemas/Origin"}
        text: {type: string}
        confidence: {$ref: "#/components/schemas/Confidence"}
        original: {$ref: "#/components/schemas/Original"}
    Health:
      type: object
      required: [status, version, jobs]
      additionalProperties: false
      properties:
        status: {const: ok}
        version: {description: The newest version of the model that is loaded., type: integer}
        jobs: {description: "The videos that are arriving, waiting or being worked on.", type: integer}
    Error:
      type: object
      required: [error]
      additionalProperties: false
      properties: {error: {description: One line for a person to read., type: string}}
