package cluster

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// The columns of kube-apiserver's token file. It requires the first three.
const (
	tokenColumn = iota
	userColumn
	uidColumn
	groupsColumn
	tokenColumnCount
)

// tokenColumnNames maps a header cell, in lower case and without punctuation, to its column.
var tokenColumnNames = map[string]int{
	"token": tokenColumn, "tokens": tokenColumn, "bearertoken": tokenColumn, "apitoken": tokenColumn, "accesstoken": tokenColumn,
	"authtoken": tokenColumn, "secret": tokenColumn, "password": tokenColumn,
	"user": userColumn, "users": userColumn, "username": userColumn, "name": userColumn, "login": userColumn,
	"uid": uidColumn, "id": uidColumn, "userid": uidColumn, "useruid": uidColumn,
	"group": groupsColumn, "groups": groupsColumn,
}

// NormalizeTokenFile returns a static token file without header rows, empty rows and padding, all of which
// kube-apiserver would read as data. A file that has none is returned unchanged. Errors never quote a cell.
func NormalizeTokenFile(data []byte) ([]byte, error) {
	if !utf8.Valid(data) {
		return nil, errors.New(`is not UTF-8; save it as "CSV UTF-8"`)
	}
	if bytes.Count(data, []byte("\r")) > bytes.Count(data, []byte("\r\n")) {
		return nil, errors.New("has CR line endings; end each row with LF or CRLF")
	}
	data = bytes.TrimPrefix(data, []byte(byteOrderMark))
	reader := csv.NewReader(bytes.NewReader(data))
	reader.FieldsPerRecord, reader.TrimLeadingSpace = -1, true
	table := tokenTable{lineByToken: map[string]int{}, columnCount: tokenColumnCount}
	for {
		record, err := reader.Read()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, fmt.Errorf("is not CSV (%w); write token,user,uid with commas", err)
		}
		line, _ := reader.FieldPos(0)
		if err := table.addRecord(trimRecord(record), line); err != nil {
			return nil, err
		}
	}
	// These are the reader settings of kube-apiserver.
	reader = csv.NewReader(bytes.NewReader(data))
	reader.FieldsPerRecord = -1
	if original, err := reader.ReadAll(); err == nil && slices.EqualFunc(original, table.records, slices.Equal) {
		return data, nil
	}
	var normalized bytes.Buffer
	err := csv.NewWriter(&normalized).WriteAll(table.records)
	return normalized.Bytes(), err
}

// trimRecord removes the whitespace around cells and group names, and empty optional cells at the end.
func trimRecord(record []string) []string {
	for i, cell := range record {
		record[i] = strings.TrimSpace(cell)
	}
	if len(record) > groupsColumn {
		groups := strings.Split(record[groupsColumn], ",")
		for i, group := range groups {
			groups[i] = strings.TrimSpace(group)
		}
		record[groupsColumn] = strings.Join(groups, ",")
	}
	for len(record) > groupsColumn && record[len(record)-1] == "" {
		record = record[:len(record)-1]
	}
	return record
}

// tokenTable collects the data rows of a token file.
type tokenTable struct {
	records     [][]string
	lineByToken map[string]int
	// columnCount is the number of cells that a row may have. A header can name additional columns, which are discarded.
	columnCount int
	hasHeader   bool
}

func (t *tokenTable) addRecord(record []string, line int) error {
	token := record[tokenColumn]
	isHeader, isOrdered := parseHeader(record)
	switch {
	case strings.Join(record, "") == "":
		return nil
	case strings.ContainsAny(token, ";\t"):
		return fmt.Errorf("has a semicolon or tab in the first cell of line %d; separate token,user,uid with commas", line)
	case len(record) <= uidColumn:
		return fmt.Errorf("has too few columns in line %d; write token,user,uid with commas", line)
	case strings.ContainsFunc(strings.Join(record[:min(len(record), tokenColumnCount)], ""), isControl):
		return fmt.Errorf("has a line break or control character in line %d; end each row with LF or CRLF", line)
	case isHeader && !isOrdered:
		return fmt.Errorf("has a header in line %d with other columns than token,user,uid,groups; put the columns in that order", line)
	case isHeader:
		t.columnCount, t.hasHeader = max(len(record), tokenColumnCount), true
		return nil
	case !t.hasHeader && len(t.records) == 0 && resemblesHeader(record):
		return fmt.Errorf("may have a header in line %d, whose first cell would become a token; "+
			"remove the line or, if it is a user entry, assign it a numeric uid", line)
	case strings.HasPrefix(token, "#"):
		return fmt.Errorf("has a comment in line %d, which kube-apiserver would read as a token; remove the line", line)
	case token == "" || record[userColumn] == "":
		return fmt.Errorf("has no token or no user in line %d; complete or remove the line", line)
	case strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }):
		return fmt.Errorf("has a space or a non-ASCII character in the token in line %d; correct or remove the line", line)
	case strings.Contains(token, "E+") && containsOnly(token, digits+".,E+"):
		return fmt.Errorf("has a token in line %d that a spreadsheet has rounded to scientific notation; format the column as text and enter it again", line)
	case len(record) > t.columnCount:
		return fmt.Errorf(`has %d columns in line %d, and kube-apiserver reads %d; quote several groups as one cell, such as "ops,dev"`,
			len(record), line, tokenColumnCount)
	case t.lineByToken[token] != 0:
		return fmt.Errorf("repeats the token of line %d in line %d; tokens must be unique", t.lineByToken[token], line)
	}
	t.lineByToken[token] = line
	t.records = append(t.records, trimRecord(record[:min(len(record), tokenColumnCount)]))
	return nil
}

// parseHeader reports whether a record names the token column and another, and whether each cell names its own column.
func parseHeader(record []string) (isHeader, isOrdered bool) {
	namedColumns := map[int]bool{}
	isOrdered = true
	for i, cell := range record {
		column, isName := lookUpColumn(cell)
		if isName {
			namedColumns[column] = true
		}
		if i < tokenColumnCount && (!isName || column != i) {
			isOrdered = false
		}
	}
	return namedColumns[tokenColumn] && len(namedColumns) > 1, isOrdered
}

func lookUpColumn(cell string) (column int, isName bool) {
	column, isName = tokenColumnNames[strings.ToLower(strings.Map(removePunctuation, cell))]
	return column, isName
}

func removePunctuation(r rune) rune {
	if unicode.IsLetter(r) || unicode.IsDigit(r) {
		return r
	}
	return -1
}

// minRandomTokenLength is the length from which a token without digits is not treated as a column name.
const minRandomTokenLength = 16

// resemblesHeader detects an unknown name for the token column, names in another language, and Column1,Column2.
func resemblesHeader(record []string) bool {
	token := record[tokenColumn]
	stem, isNumbered := strings.CutSuffix(token, "1")
	_, isUIDName := lookUpColumn(record[uidColumn])
	_, isUserName := lookUpColumn(record[userColumn])
	return isUserName && isUIDName || isNumbered && record[userColumn] == stem+"2" ||
		len(token) < minRandomTokenLength && !strings.ContainsAny(strings.Join(record, ""), digits)
}

// loadTokenFile replaces the content of the API server's token file by its normalized form.
func (l *loader) loadTokenFile(f *File) {
	l.checkContent(apiField+"tokenFile", *f, func(data []byte) (err error) {
		f.Data, err = NormalizeTokenFile(data)
		return err
	})
}
